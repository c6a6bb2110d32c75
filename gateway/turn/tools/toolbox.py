"""The tools of one turn: the client's, the servers' and the search. The list is frozen once it is made."""

import asyncio
from collections import Counter
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from operator import attrgetter

from gateway.admission.plan import Plan
from gateway.config.schema import ToolConfig
from gateway.state.policy import ReplyStorage, StatePolicy
from gateway.telemetry.timeline import Timeline
from gateway.tools.base import ServerTool, ToolContext, ToolServer, covers
from gateway.tools.images import FittedImages
from gateway.turn.tools import search
from gateway.turn.tools.servers import allowed_servers, check_provider_servers
from translators.errors import Failure, Invalid
from translators.events import ToolsListed
from translators.items import GATEWAY_SERVER, Json, Request, Tool
from translators.surfaces.request import RequestedServer

_is_deferred = attrgetter("deferred")
_NO_APPROVALS = {
    ReplyStorage.UNAVAILABLE: "can be given only on /v1/responses",
    ReplyStorage.DECLINED: "needs the response to be stored, with 'store': true",
}


@dataclass(frozen=True, slots=True)
class Runnable:
    tool: ServerTool
    server: ToolServer
    needs_approval: bool
    deferred: bool


class Toolbox:
    def __init__(self, plan: Plan, policy: StatePolicy) -> None:
        """Refuses a tool server that the request may not use. None is contacted until `open`."""
        self.servers = allowed_servers(plan) if plan.request.servers or plan.model.tools else []
        check_provider_servers(plan)
        labels = (GATEWAY_SERVER, *plan.snapshot.tools)
        self.timeline = Timeline(plan.process.metrics, plan.process.tracer, labels)
        self.client = {tool.name: tool for tool in plan.request.for_model.tools}
        self.runnable: dict[str, Runnable] = {}  # These go by the name that the model sees.
        self.deferred: dict[str, Tool] = {}
        self.search_name = ""
        self.allowed: frozenset[str] | None = None  # The client's `allowed_tools` holds for the whole turn.
        self.listings: list[ToolsListed] = []
        self._plan = plan
        self._policy = policy

    @property
    def context(self) -> ToolContext:
        return ToolContext(
            self._plan.access.name, self._plan.request.user, self._policy.history.conversation_id
        )

    @property
    def runs_tools(self) -> bool:
        return bool(self.runnable or self.search_name)

    @cached_property
    def index(self) -> search.Index:
        return search.Index(list(self.deferred.values()))

    def is_clients(self, name: str) -> bool:
        """If the gateway offers no tool of its own, even an unknown name is the client's to deal with."""
        if name in self.client or not self.runs_tools:
            return True
        # A native tool can be a whole set, and only the provider knows the names in it.
        is_ours = name in self.runnable or name == self.search_name
        return not is_ours and any(tool.kind == "native" for tool in self.client.values())

    async def open(self, stack: AsyncExitStack) -> Request:
        """List the servers' tools, and return the request with every tool that the model is offered."""
        request = self._plan.request.for_model
        tools = request.tools + await self._server_tools(stack) if self.servers else request.tools
        forced = request.forced_tool and self._declared_name(request.forced_tool, request.forced_server)
        tools = self._with_search(tools, forced) if tools else tools
        if request.allowed_tools is not None:  # The surface has left out the server tools that it forbids.
            self.allowed = request.allowed_tools.union(self.runnable, filter(None, [self.search_name]))
        allowed = (
            self._tools_of(request.forced_server) if request.forced_server and not forced else self.allowed
        )
        if tools is request.tools and (forced, allowed, request.client_loads_tools) == ("", None, False):
            return request
        # If only the gateway's tools are deferred, a wire can load them in place and keep its cache.
        loads = request.client_loads_tools and any(tool.deferred for tool in request.tools)
        return replace(
            request, tools=tools, forced_tool=forced, allowed_tools=allowed, client_loads_tools=loads
        )

    def _declared_name(self, name: str, server: str) -> str:
        """The name under which the model sees the tool that `tool_choice` names."""
        if not server and (name in self.client or name in self.runnable):
            return name
        for known, runnable in self.runnable.items():
            if runnable.tool.name == name and server in ("", runnable.tool.server):
                return known
        raise Invalid("tool_choice", f"names '{name[:100]}', which is not among the tools")

    def _tools_of(self, server: str) -> frozenset[str]:
        """The tools of the server that `tool_choice` names, and the search if any of them is deferred."""
        names = frozenset(name for name, each in self.runnable.items() if each.tool.server == server)
        if not names:
            raise Invalid("tool_choice", f"names the server '{server[:100]}', which has none of the tools")
        return names if names.isdisjoint(self.deferred) else names | {self.search_name}

    async def _server_tools(self, stack: AsyncExitStack) -> list[Tool]:
        lists = await asyncio.gather(*(self._list(s, stack) for s in self.servers), return_exceptions=True)
        found: list[Runnable] = []
        for requested, listed in zip(self.servers, lists, strict=True):
            if isinstance(listed, BaseException):
                raise listed
            found += listed
            if requested.label in [each.label for each in self._plan.request.servers]:
                self.listings.append(ToolsListed(requested.label, [describe(each.tool) for each in listed]))
        guarded = next((each.tool for each in found if each.needs_approval), None)
        if guarded and (why := _NO_APPROVALS.get(self._policy.reply)):
            problem = f"has '{guarded.name}' of '{guarded.server}', which needs approval, and that {why}"
            raise Invalid("tools", problem, "approval_unavailable")

        limit = self._plan.limits.defer_above
        crowded = limit is not None and len(found) > limit
        uses = Counter([*self.client, *(each.tool.name for each in found)])
        declared = []
        for each in found:  # A tool keeps its own name unless another has it too.
            tool, deferred = each.tool, each.deferred or crowded
            name = self._unused_name(tool.name if uses[tool.name] == 1 else f"{tool.server}__{tool.name}")
            self.runnable[name] = each
            declared.append(Tool(name, tool.description, tool.schema, server=tool.server, deferred=deferred))
        return declared

    async def _list(self, requested: RequestedServer, stack: AsyncExitStack) -> list[Runnable]:
        plan, label = self._plan, requested.label
        config = plan.snapshot.config.tools.get(label)
        server = plan.snapshot.tools.get(label) or await stack.enter_async_context(
            plan.process.tools.for_request(label, requested.url, requested.headers)
        )
        stack.enter_context(plan.process.tools.hold(server))
        try:
            tools = await server.list(self.context)
        except Failure:
            if config or not requested.redacted:
                raise
            # A stored declaration must not fail every later turn of its history.
            plan.request.warnings.note(f"tools: '{label[:100]}' was left out; send its credentials again")
            return []
        for warning in tools.warnings:
            plan.request.warnings.note(warning)
        server = FittedImages(server, [route.target.profile for route in plan.routes], plan.request.warnings)
        deferred = requested.deferred or bool(config and config.defer_loading)
        return [
            Runnable(tool, server, _needs_approval(tool, requested, config), deferred)
            for tool in tools
            if not requested.allowed or requested.allowed.matches(tool.name, tool.read_only)
        ]

    def _with_search(self, tools: list[Tool], forced: str) -> list[Tool]:
        if not any(map(_is_deferred, tools)):
            return tools
        # A client that runs its own search loads its own tools.
        client_searches = any(tool.kind == "tool_search" for tool in self.client.values())
        tools = [
            replace(tool, deferred=False) if tool.name == forced else tool
            for tool in tools
            if not (tool.deferred and client_searches and not tool.server and tool.name != forced)
        ]
        client_loads = self._plan.request.for_model.client_loads_tools
        self.deferred = {
            tool.name: tool for tool in tools if tool.deferred and (tool.server or not client_loads)
        }
        if self.deferred:
            self.search_name = self._unused_name(search.NAME)
            tools.append(search.search_tool(self.search_name, list(self.deferred.values())))
        return tools

    def _unused_name(self, name: str) -> str:
        while name in self.client or name in self.runnable:
            name += "_"
        return name


def describe(tool: ServerTool) -> Json:
    return {"name": tool.name, "description": tool.description, "input_schema": tool.schema}


def _needs_approval(tool: ServerTool, requested: RequestedServer, config: ToolConfig | None) -> bool:
    """A request can waive only the approvals that it asked for itself."""
    waived = requested.no_approval and requested.no_approval.matches(tool.name, tool.read_only)
    asked = requested.approval and requested.approval.matches(tool.name, tool.read_only) and not waived
    return bool(asked or (config and covers(config.require_approval, tool.name)))
