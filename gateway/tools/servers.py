"""Make tool servers, and own their sessions for the life of the process."""

import asyncio
import re
import ssl
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AbstractContextManager, asynccontextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from pydantic import ValidationError

from gateway.config.schema import ToolConfig
from gateway.tools.base import ToolServer
from gateway.tools.mcp.server import McpServer
from gateway.tools.modules import load_module
from gateway.tools.python import PythonServer
from translators.errors import Invalid

if TYPE_CHECKING:
    from gateway.tools.mcp.session import Session

# With these headers a request could reach another site behind an allowed address, or break the framing.
_RESERVED = re.compile("host|connection|content-length|transfer-encoding|upgrade|proxy-.*", re.IGNORECASE)


class ToolServers:
    def __init__(self, ssl_context: Callable[[], ssl.SSLContext]) -> None:
        self._ssl_context = ssl_context
        self._sessions: set[Session] = set()
        self._settings: WeakKeyDictionary[ToolServer, object] = (
            WeakKeyDictionary()
        )  # What each was made from.
        self._current: Mapping[str, ToolServer] = {}

    def load(self, configs: Mapping[str, ToolConfig], folder: Path) -> dict[str, ToolServer]:
        """Imports Python files, or raises ToolLoadError. An MCP server is not contacted until it is used."""
        return {label: self._server(label, config, folder) for label, config in configs.items()}

    def adopt(self, servers: Mapping[str, ToolServer]) -> None:
        """Make these the current servers. Those that they replace stop once no turn holds them."""
        for label, server in self._current.items():
            if isinstance(server, McpServer) and servers.get(label) is not server:
                server.retire()
        self._current = servers

    def hold(self, server: ToolServer) -> AbstractContextManager[None]:
        """Keep a server's sessions open between a turn's calls, even if a reload replaces it."""
        return server.hold() if isinstance(server, McpServer) else nullcontext()

    def _server(self, label: str, config: ToolConfig, folder: Path) -> ToolServer:
        """A current server whose settings and source are unchanged is used again, with its sessions."""
        module = config.python and load_module(label, config.python)
        settings = (config, module, config.command and folder)
        if (server := self._current.get(label)) and self._settings[server] == settings:
            return server
        server = (
            PythonServer(label, config.python, config) if config.python else self._mcp(label, config, folder)
        )
        self._settings[server] = settings
        return server

    @asynccontextmanager
    async def for_request(self, label: str, url: str, headers: dict[str, str]) -> AsyncIterator[ToolServer]:
        """A server that a request named, for one turn. The caller has checked it against the allow-list."""
        try:
            config = ToolConfig.model_validate({"url": url, "headers": headers})
        except ValidationError as error:
            field = "server_url" if error.errors()[0]["loc"][:1] == ("url",) else "headers"
            raise Invalid("tools", f"has a server, '{label}', with an invalid '{field}'") from None
        if name := next(filter(_RESERVED.fullmatch, headers), None):
            raise Invalid("tools", f"has a server, '{label}', that may not set the header '{name}'")
        server = self._mcp(label, config, Path())
        try:
            yield server
        finally:
            server.close()  # This does not block, so the turn's ending doesn't wait for the session to close.

    async def aclose(self) -> None:
        """End every session, and wait until child processes are gone."""
        for server in list(self._settings):
            if isinstance(server, McpServer):
                server.close()
        for session in self._sessions:
            session.close()
        if self._sessions:
            await asyncio.wait([session.owner for session in self._sessions])

    def _mcp(self, label: str, config: ToolConfig, folder: Path) -> McpServer:
        return McpServer(label, config, folder, self._ssl_context, self._sessions)
