"""Send a reply's head and the start of its body together. uvicorn makes a packet of each."""

from uvicorn.protocols.http.httptools_impl import RequestResponseCycle


class OneWrite:
    """Stands in for a request's transport during a `with` block, in which nothing may have to wait."""

    __slots__ = ("_cycle", "_pieces", "_transport", "write")

    def __init__(self, cycle: RequestResponseCycle) -> None:
        self._cycle = cycle
        self._transport = cycle.transport
        self._pieces: list[bytes] = []
        self.write = self._pieces.append

    def __enter__(self) -> None:
        self._cycle.transport = self  # type: ignore[assignment]

    def __exit__(self, *_: object) -> None:
        self._cycle.transport = self._transport
        self._flush()

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def _flush(self) -> None:
        if self._pieces:
            self._transport.write(b"".join(self._pieces))
            self._pieces.clear()
