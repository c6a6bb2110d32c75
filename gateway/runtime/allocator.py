"""Tell glibc's allocator what to keep and what to give back. Other C libraries are left as they are."""

import ctypes
from contextlib import suppress

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_OPTIONS = {
    # Left to itself, glibc raises this to 32 MB, and a burst of large requests then stays in the heap. It
    # can't be much lower: orjson reads a body in a buffer 12 times its size, and mapping that afresh costs a
    # tenth of an agent request's CPU. A body of over 350 KB still pays that.
    _M_MMAP_THRESHOLD: 4 << 20,
    _M_TRIM_THRESHOLD: 8 << 20,
    # `malloc_trim` does not shorten the heap of any arena but the first.
    _M_ARENA_MAX: 1,
}
# uvicorn starts a thread in a worker, and glibc an arena for that thread, before the worker can call `tune`.
WORKER_VARIABLES = {"MALLOC_ARENA_MAX": "1"}


def tune() -> None:
    for option, value in _OPTIONS.items():
        _call("mallopt", option, value)


def release_free_memory() -> None:
    _call("malloc_trim", 0)


def _call(function: str, *arguments: int) -> None:
    with suppress(OSError, AttributeError, TypeError):  # The C library is not glibc.
        getattr(ctypes.CDLL(None), function)(*arguments)
