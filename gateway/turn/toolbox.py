"""The tools of one turn: the client's, the servers' and the search. The list is frozen once it is made."""

import asyncio
from collections import Counter
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from functools import cached_property

from gateway.tools.base import ServerTool, ToolServer, covers
from gateway.turn import search
from gateway.turn.plan import Plan
from gateway.turn.services import Services
from translators.errors import Invalid
from translators.events import ToolsListed
from translators.items import Tool
from translators.surfaces.ask import ServerAsk


@dataclass(frozen=True, slots=True)
class Runnable:
    tool: ServerTool
    server: ToolServer
    needs_approval: bool


class Toolbox:
    def __init__(self, client_tools: list[Tool]) -> None:
        self.declared = client_tools
        self.client = {tool.name: tool for tool in client_tools}
        self.runnable: dict[str, Runnable] = {}  # by the name that the model sees
        self.deferred: dict[str, Tool] = {}
        self.search_name = ""
        self.listings: list[ToolsListed] = []

    @property
    def runs_tools(self) -> bool:
        return bool(self.runnable or self.search_name)

    @cached_property
    def index(self) -> search.Index:
        return search.Index(list(self.deferred.values()))

    def is_clients(self, name: str) -> bool:
        """With nothing of ours on offer, even an unknown name is the client's to deal with."""
        return name in self.client or not self.runs_tools

    def forced(self, name: str, server: str) -> str:
        """The declared name of the tool that `tool_choice` names."""
        if not server and (name in self.client or name in self.runnable):
            return name
        for known, runnable in self.runnable.items():
            if runnable.tool.name == name and server in ("", runnable.tool.server):
                return known
        raise Invalid("tool_choice", f"names '{name[:100]}', which is not among the tools")

    async def add_servers(self, plan: Plan, services: Services, stack: AsyncExitStack) -> None:
        servers = [
            services.tools[asked.label]
            if asked.label in services.tools
            else await stack.enter_async_context(
                services.tools.for_request(asked.label, asked.url, asked.headers)
            )
            for asked in plan.servers
        ]
        lists = await asyncio.gather(
            *(server.list(plan.context) for server in servers), return_exceptions=True
        )
        found: list[tuple[Runnable, bool]] = []
        for asked, server, tools in zip(plan.servers, servers, lists, strict=True):
            if isinstance(tools, BaseException):
                raise tools
            config = services.config.tools.get(asked.label)
            tools = [t for t in tools if not asked.allowed or asked.allowed.matches(t.name, t.read_only)]
            for tool in tools:
                approval = _asks_approval(asked, tool) or bool(
                    config and covers(config.require_approval, tool.name)
                )
                found.append(
                    (
                        Runnable(tool, server, approval),
                        asked.deferred or bool(config and config.defer_loading),
                    )
                )
            if plan.ask.surface == "responses" and any(asked is each for each in plan.ask.servers):
                shown = [
                    {"name": t.name, "description": t.description, "input_schema": t.schema} for t in tools
                ]
                self.listings.append(ToolsListed(asked.label, shown))
        if not plan.stores and (
            guarded := next((each.tool for each, _ in found if each.needs_approval), None)
        ):
            why = (
                "can be given only on /v1/responses"
                if plan.ask.surface == "chat"
                else "needs the response to be stored, with 'store': true"
            )
            raise Invalid(
                "tools",
                f"has '{guarded.name}' of '{guarded.server}', which needs approval, and that {why}",
                "approval_unavailable",
            )
        crowded = plan.limits.defer_above is not None and len(found) > plan.limits.defer_above
        self._declare([(runnable, deferred or crowded) for runnable, deferred in found])

    def _declare(self, found: list[tuple[Runnable, bool]]) -> None:
        """A tool keeps its own name unless another has it too."""
        uses = Counter([*self.client, *(runnable.tool.name for runnable, _ in found)])
        declared = self.declared.copy()
        for runnable, deferred in found:
            tool = runnable.tool
            name = self._free(tool.name if uses[tool.name] == 1 else f"{tool.server}__{tool.name}")
            self.runnable[name] = runnable
            declared.append(Tool(name, tool.description, tool.schema, server=tool.server, deferred=deferred))
        self.declared = declared

    def add_search(self, forced: str) -> None:
        # A client that runs its own search loads its own tools.
        client_searches = any(tool.kind == "tool_search" for tool in self.client.values())
        self.declared = [
            replace(tool, deferred=False) if tool.name == forced else tool
            for tool in self.declared
            if not (tool.deferred and client_searches and not tool.server and tool.name != forced)
        ]
        self.deferred = {tool.name: tool for tool in self.declared if tool.deferred}
        if self.deferred:
            self.search_name = self._free(search.NAME)
            self.declared.append(search.search_tool(self.search_name, list(self.deferred.values())))

    def _free(self, name: str) -> str:
        while name in self.client or name in self.runnable:
            name += "_"
        return name


def _asks_approval(asked: ServerAsk, tool: ServerTool) -> bool:
    waived = asked.no_approval and asked.no_approval.matches(tool.name, tool.read_only)
    return bool(asked.approval and asked.approval.matches(tool.name, tool.read_only) and not waived)
