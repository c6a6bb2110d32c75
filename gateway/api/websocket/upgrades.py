"""uvicorn's HTTP protocol, changed so that an upgrade that the gateway does not take is ignored.

httptools stops reading any request that offers an upgrade at the end of its headers, so its body is lost.
Java's HttpClient offers `h2c` on every `http://` URL.
"""

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from translators.surfaces.responses import SURFACE

_CONNECTION = (b"connection", b"proxy-connection")  # The parser finds an offer in either header.


class HttpProtocol(HttpToolsProtocol):
    def data_received(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        while data:
            try:
                self.parser.feed_data(data)
                return
            except HttpParserError:
                self.logger.warning(message := "Invalid HTTP request received.")
                return self.send_400_response(message)
            except HttpParserUpgrade as upgrade:
                if not self._should_upgrade():  # This is a CONNECT, which the app is already refusing.
                    return
                if self._opens_socket():
                    return self.handle_websocket_upgrade()
                data = self._head_without_offer() + data[upgrade.args[0] :]
                self.parser = HttpRequestParser(self)
                self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # uvicorn does the same.

    def _should_upgrade(self) -> bool:
        """uvicorn asks only once the parser has seen an upgrade, and leaves the request alone on a yes."""
        return any(name in _CONNECTION and b"upgrade" in value.lower() for name, value in self.headers)

    def _opens_socket(self) -> bool:
        path = self.url.partition(b"?")[0].removeprefix(b"/v1").rstrip(b"/")
        return (self.scope["method"], path) == ("GET", SURFACE.path.encode()) and super()._should_upgrade()

    def _head_without_offer(self) -> bytes:
        """`Upgrade` itself stays, so that a route can tell a WebSocket client to use HTTP."""
        method, version = self.scope["method"].encode(), self.scope["http_version"].encode()
        lines = [b"%b %b HTTP/%b" % (method, self.url, version)]
        for name, value in self.headers:
            kept = value.lower().replace(b"upgrade", b"ignored") if name in _CONNECTION else value
            lines.append(b"%b: %b" % (name, kept))
        return b"\r\n".join([*lines, b"", b""])
