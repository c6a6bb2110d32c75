"""Every tool server of a gateway, by label."""

import asyncio
import re
import ssl
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import ValidationError

from gateway.config.schema import ToolConfig
from gateway.tools.base import ToolServer
from gateway.tools.mcp.server import McpServer
from gateway.tools.python import PythonServer
from translators.errors import Invalid

if TYPE_CHECKING:
    from gateway.tools.mcp.session import Session

# With these a request could reach another site behind an allowed address, or break the framing.
_RESERVED = re.compile("host|connection|content-length|transfer-encoding|upgrade|proxy-.*", re.IGNORECASE)


class ToolServers:
    def __init__(
        self, configs: Mapping[str, ToolConfig], folder: Path, ssl_context: Callable[[], ssl.SSLContext]
    ) -> None:
        """Loads Python files, or raises ToolLoadError. MCP servers are left alone until they are used."""
        self._folder = folder
        self._ssl_context = ssl_context
        self._sessions: set[Session] = set()
        self._servers: dict[str, ToolServer] = {
            label: PythonServer(label, config.python, config) if config.python else self._mcp(label, config)
            for label, config in configs.items()
        }
        self.labels = tuple(configs)

    def __getitem__(self, label: str) -> ToolServer:
        return self._servers[label]

    def __contains__(self, label: object) -> bool:
        return label in self._servers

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
        server = self._mcp(label, config)
        try:
            yield server
        finally:
            server.close()  # the turn's ending doesn't wait for the goodbye

    async def aclose(self) -> None:
        """End every session, and wait until child processes are gone."""
        for server in self._servers.values():
            if isinstance(server, McpServer):
                server.close()
        for session in self._sessions:
            session.close()
        if self._sessions:
            await asyncio.wait([session.owner for session in self._sessions])

    def _mcp(self, label: str, config: ToolConfig) -> McpServer:
        return McpServer(label, config, self._folder, self._ssl_context, self._sessions)
