"""What uvicorn is told about WebSockets and other upgrades."""

import asyncio
from typing import Any

from gateway.api.http_protocol import HttpProtocol
from gateway.config.schema import Config

SHUTDOWN = "turngate.shutdown"  # A socket receives this message when the server begins to stop.
_SLACK = 1 << 20  # A frame this far over `max_body` is still read, so that it can be refused in words.


def socket_options(config: Config) -> dict[str, Any]:
    return {
        "http": HttpProtocol,
        "ws": _protocol if config.websocket.enabled else "none",
        "ws_max_size": config.max_body + _SLACK,
        "ws_per_message_deflate": False,
        "ws_ping_timeout": None,  # A client that is busy with a tool may not read, and so not answer a ping.
    }


def _protocol(**arguments: Any) -> asyncio.Protocol:
    """The WebSocket library is loaded by the first handshake, and not at start-up."""
    from gateway.api.websocket.protocol import DrainingProtocol

    return DrainingProtocol(**arguments)
