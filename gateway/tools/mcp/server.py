"""An MCP server as a tool server: whose session a call gets, and when it may be sent again."""

from __future__ import annotations

import asyncio
import importlib
import logging
import re
import ssl
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, unquote, urlsplit

from gateway.config.schema import ToolConfig
from gateway.tools.base import Listing, Output, ServerTool, ToolContext
from gateway.tools.content import UNKNOWN, failure, result_parts
from gateway.tools.mcp.faults import Fault, NotRun, Rejected, SessionLost
from gateway.tools.mcp.listing import read_tools
from translators.errors import Failure
from translators.items import Json

if TYPE_CHECKING:
    from gateway.tools.mcp.session import Session

log = logging.getLogger(__name__)

MAX_SESSIONS = 128  # This limit is for each server. Only sessions that are in use can exceed it.


class McpServer:
    _imported = False

    def __init__(
        self,
        label: str,
        config: ToolConfig,
        folder: Path,
        ssl_context: Callable[[], ssl.SSLContext],
        unfinished: set[Session],
    ) -> None:
        """A session stays in `unfinished` until it has closed, so that shutdown can wait for it."""
        self._label = label
        self._config = config
        self._folder = folder
        self._ssl_context = ssl_context
        self._unfinished = unfinished
        self._headers = {name: value.get_secret_value() for name, value in config.headers.items()}
        self._env = {name: value.get_secret_value() for name, value in config.env.items()}
        self._per_user = any("{user}" in value for value in self._headers.values())
        # The sessions are ordered from the least recently used.
        self._sessions: dict[tuple[str | None, str], Session] = {}
        self._tools = Listing()
        self._holders = 0
        self._retired = False
        self._closed = False

    async def list(self, context: ToolContext) -> Listing:
        try:
            async with self._session(context) as session:
                was_working = session.has_listed
                try:
                    return await session.tools()
                except Fault:
                    if not was_working:
                        raise
            async with self._session(context) as session:  # Try a new session, in case the server restarted.
                return await session.tools()
        except Fault as fault:
            message = f"The tool server '{self._label}' is unavailable: {fault}."
            log.warning("%s", message)
            raise Failure(424, "tool_server_unavailable", message) from None

    async def call(
        self, tool: ServerTool, arguments: Json, context: ToolContext, timeout: float | None
    ) -> Output:
        try:
            async with asyncio.timeout(timeout):
                try:
                    result = await self._send(tool, arguments, context)
                except SessionLost:
                    result = await self._send(tool, arguments, context)
        except TimeoutError:
            return failure(
                f"The tool timed out after {timeout:g} s and was told to stop. {UNKNOWN}", "timeout"
            )
        except Fault as fault:
            message = f"The call to the tool server '{self._label}' failed: {fault}."
            log.warning("%s", message)
            if isinstance(fault, Rejected):
                return failure(f"{message} {self._redacted(fault.server_message)}")
            return failure(f"{message} {'The tool did not run.' if isinstance(fault, NotRun) else UNKNOWN}")
        return Output(result_parts(result), "error" if result.get("isError") in (True, "true") else "ok")

    @contextmanager
    def hold(self) -> Iterator[None]:
        self._holders += 1
        try:
            yield
        finally:
            self._holders -= 1
            if self._retired:
                self.retire()

    def retire(self) -> None:
        """End the sessions whenever nothing holds the server.

        It still works, since a request that took its snapshot before the reload may not have begun its turn.
        """
        self._retired = True
        if not self._holders:
            self._end_sessions()

    def close(self) -> None:
        self._closed = True
        self._end_sessions()

    def _end_sessions(self) -> None:
        while self._sessions:
            self._sessions.popitem()[1].retire()

    async def _send(self, tool: ServerTool, arguments: Json, context: ToolContext) -> Json:
        identity = {"key": context.key, "user": context.user, "conversation": context.conversation}
        meta = {f"turngate/{name}": value for name, value in identity.items() if value is not None}
        async with self._session(context) as session:
            return await session.call(tool.name, arguments, meta)

    @asynccontextmanager
    async def _session(self, context: ToolContext) -> AsyncIterator[Session]:
        if not McpServer._imported:
            await asyncio.to_thread(importlib.import_module, "gateway.tools.mcp.session")
            McpServer._imported = True
        if self._closed:
            raise NotRun("its sessions have been closed")
        user = quote(context.user or "", safe="@", errors="surrogatepass") if self._per_user else ""
        owner = (None if self._config.shared else context.key, user)
        session = self._sessions.pop(owner, None)
        if session is None or not session.usable:
            if session:
                session.retire()
            session = self._open(user)
        self._sessions[owner] = session
        try:
            with self.hold(), session.use():
                yield session
        finally:
            if (excess := len(self._sessions) - MAX_SESSIONS) > 0:
                for idle in [key for key, each in self._sessions.items() if not each.users][:excess]:
                    self._sessions.pop(idle).retire()

    def _open(self, user: str) -> Session:
        from gateway.tools.mcp import transports
        from gateway.tools.mcp.session import Session

        if self._config.command:
            transport = transports.stdio(self._config.command, self._env, self._folder)
        else:
            headers = {name: value.replace("{user}", user).strip() for name, value in self._headers.items()}
            transport = transports.http(self._config.url or "", headers, self._ssl_context)
        session = Session(transport, self._describe)
        self._unfinished.add(session)
        session.owner.add_done_callback(lambda _: self._unfinished.discard(session))
        return session

    def _describe(self, listed: Sequence[Any], refused: dict[str, str]) -> Listing:
        tools = read_tools(self._label, self._config, listed, refused)
        # An unchanged list keeps its identity, so that what was derived from it stays cached.
        if (tools, tools.warnings) != (self._tools, self._tools.warnings):
            self._tools = tools
            for warning in tools.warnings:
                log.warning("%s", warning)
        return self._tools

    def _redacted(self, text: str) -> str:
        """Mask our credentials in a server's error, which the model is shown so that it can fix its call."""
        url = urlsplit(self._config.url or "")
        query = [pair.partition("=")[2] or pair for pair in url.query.split("&")]
        sent = [*self._headers.values(), *self._env.values(), url.username or "", url.password or "", *query]
        words = {word for value in sent for word in f"{value} {unquote(value)}".split() if len(word) > 3}
        secrets = "|".join(map(re.escape, sorted(words, key=len, reverse=True)))
        return re.sub(secrets, "***", text) if words else text
