"""The stand-in provider: the simulator's bytes, rendered once and replayed, so that it costs almost nothing.

Usage: python -m bench.provider PORT
"""

import asyncio
import re
import sys
from functools import lru_cache
from typing import cast

import uvloop
from httptools.parser import HttpRequestParser

from bench.cue import DELTA_SIZE, OUTPUT_TOKENS, RESULT, Cue
from gateway.simulator import Call, Reply, Usage, body, frames
from gateway.simulator.routes import route

_STREAM = re.compile(rb'"stream": ?true')


def _whole(status: str, data: bytes) -> bytes:
    head = f"HTTP/1.1 {status}\r\ncontent-type: application/json\r\ncontent-length: {len(data)}\r\n\r\n"
    return head.encode() + data


@lru_cache(256)
def render(cue: Cue, wire: str, model: str, stream: bool, done: int) -> tuple[bytes, ...]:
    """The writes of the reply that follows `done` tool rounds."""
    block = Call("look_up", {"page": done}, f"toolu_{done:024}") if done < cue.rounds else cue.answer
    reply = Reply(block, chunk=DELTA_SIZE, usage=Usage(input=100, output=OUTPUT_TOKENS))
    if not stream:
        return (_whole("200 OK", body(reply, wire, model=model)),)
    kind = "application/vnd.amazon.eventstream" if wire == "bedrock" else "text/event-stream"
    head = f"HTTP/1.1 200 OK\r\ncontent-type: {kind}\r\ntransfer-encoding: chunked\r\n\r\n".encode()
    writes = [b"%x\r\n%b\r\n" % (len(frame), frame) for frame in frames(reply, wire, model=model)]
    writes[0] = head + writes[0]
    writes[-1] += b"0\r\n\r\n"
    return tuple(writes) if cue.gap_ms else (b"".join(writes),)


class Connection(asyncio.Protocol):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._parser = HttpRequestParser(self)
        self._url = b""
        self._body: list[bytes] = []

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_url(self, url: bytes) -> None:
        self._url += url

    def on_body(self, data: bytes) -> None:
        self._body.append(data)

    def on_message_complete(self) -> None:
        path, request = self._url.decode().partition("?")[0], b"".join(self._body)
        self._url, self._body = b"", []
        seen, cue = route("POST", path, "", {}), Cue.find(request)
        if not seen or not cue:
            self._transport.write(_whole("404 Not Found", b'{"error": {"message": "no route or no cue"}}'))
        elif (done := request.count(RESULT.encode()) - cue.results) < 0:
            self._transport.write(_whole("400 Bad Request", b'{"error": {"message": "results were lost"}}'))
        else:
            stream = seen.stream or bool(_STREAM.search(request))
            named = re.search(rb'"model": ?"([^"]+)"', request)
            model = seen.model or (named[1].decode() if named else "")
            self._play(render(cue, seen.wire, model, stream, done), 0, cue.gap_ms / 1000)

    def _play(self, writes: tuple[bytes, ...], at: int, gap: float) -> None:
        if self._transport.is_closing():
            return
        self._transport.write(writes[at])
        if at + 1 < len(writes):
            asyncio.get_running_loop().call_later(gap, self._play, writes, at + 1, gap)


async def serve(port: int) -> None:
    server = await asyncio.get_running_loop().create_server(Connection, "127.0.0.1", port, backlog=4096)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(serve(int(sys.argv[1])))
