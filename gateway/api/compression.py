"""Unpack a request body in small steps, within a limit, while other requests go on being served."""

import asyncio
import sys
import zlib
from collections.abc import AsyncIterator, Callable
from typing import Any

from translators.errors import Failure

_STEP_IN = 32 * 1024
_STEP_OUT = 256 * 1024
_MAX_MEMBERS = 10_000  # Each costs a new decompressor, and can be empty.
_ZSTD_WINDOW_LOG = 23  # RFC 9659 limits the window to 8 MB in HTTP.

# A decompressor for the member that begins with these bytes, and the error that it raises.
_Opener = Callable[[bytes], tuple[Any, type[Exception]]]


def _gzip(_: bytes) -> tuple[Any, type[Exception]]:
    return zlib.decompressobj(16 + zlib.MAX_WBITS), zlib.error


def _deflate(start: bytes) -> tuple[Any, type[Exception]]:
    wrapped = start[0] & 0x0F == zlib.DEFLATED  # Some clients leave out the zlib header that HTTP asks for.
    return zlib.decompressobj(zlib.MAX_WBITS if wrapped else -zlib.MAX_WBITS), zlib.error


def _zstd(_: bytes) -> tuple[Any, type[Exception]]:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd

    options = {zstd.DecompressionParameter.window_log_max.value: _ZSTD_WINDOW_LOG}
    return zstd.ZstdDecompressor(options=options), zstd.ZstdError


_OPENERS: dict[str, _Opener] = {"gzip": _gzip, "x-gzip": _gzip, "deflate": _deflate, "zstd": _zstd}


def read_encoding(header: str) -> str | None:
    """The encoding that a Content-Encoding names, or None for a plain body."""
    names = [name for each in header.lower().split(",") if (name := each.strip()) not in ("", "identity")]
    if not names:
        return None
    if len(names) == 1 and names[0] in _OPENERS:
        return names[0]
    message = f"Content-Encoding '{header[:100]}' is not supported. Use one of gzip, deflate and zstd."
    failure = Failure(415, "unsupported_encoding", message)
    failure.headers["accept-encoding"] = "gzip, deflate, zstd"
    raise failure


async def unpack_whole(encoding: str, chunks: list[bytes], limit: int) -> list[bytes]:
    """The first pass keeps nothing, so a small body that unpacks to too much takes no memory."""

    async def replay() -> AsyncIterator[bytes]:
        for chunk in chunks:
            yield chunk

    async for _ in unpack(encoding, replay(), limit, "max_body"):
        pass
    return [piece async for piece in unpack(encoding, replay(), limit, "max_body")]


async def unpack(
    encoding: str, chunks: AsyncIterator[bytes], limit: int, setting: str
) -> AsyncIterator[bytes]:
    """The unpacked pieces of a body. `setting` is the name of `limit` in the config."""
    stream, size = _Stream(encoding), 0
    async for chunk in chunks:
        for start in range(0, len(chunk), _STEP_IN):
            stream.feed(chunk[start : start + _STEP_IN])
            while (piece := stream.read()) is not None:
                if (size := size + len(piece)) > limit:
                    message = f"Unpacked, the body is over the limit of {limit} bytes ({setting})."
                    raise Failure(413, "request_too_large", message)
                if piece:
                    yield piece
                await asyncio.sleep(0)
    stream.finish()


class _Stream:
    """A compressed stream, which can be several gzip members or zstd frames in a row."""

    def __init__(self, encoding: str) -> None:
        self._encoding = encoding
        self._member: Any = None  # The decompressor of the member that has begun and not ended.
        self._error: type[Exception] = zlib.error
        self._members = 0
        self._input = b""
        self._has_output = False

    def feed(self, data: bytes) -> None:
        self._input = data

    def read(self) -> bytes | None:
        """One step's output, which may be empty, or None when more input is needed."""
        if not (self._input or self._has_output):
            return None
        member = self._member or self._next_member()
        try:
            piece: bytes = member.decompress(self._input, _STEP_OUT)
        except self._error as error:
            raise self._unreadable(str(error).rpartition(": ")[2]) from None
        # zlib hands back the input that it has not reached, and zstd keeps it.
        self._input = member.unused_data if member.eof else getattr(member, "unconsumed_tail", b"")
        self._has_output = len(piece) == _STEP_OUT and not member.eof
        self._member = None if member.eof else member
        return piece

    def finish(self) -> None:
        if self._member:
            raise self._unreadable("it is cut short")

    def _next_member(self) -> Any:
        self._members += 1
        if self._members > _MAX_MEMBERS:
            raise self._unreadable(f"it has more than {_MAX_MEMBERS:,} parts")
        member, self._error = _OPENERS[self._encoding](self._input)
        return member

    def _unreadable(self, why: str) -> Failure:
        return Failure(400, "invalid_encoding", f"The body can't be unpacked as {self._encoding}: {why}.")
