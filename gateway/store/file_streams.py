"""Write, read and remove a stored file a chunk at a time. Importing this does not load SQLAlchemy."""

from __future__ import annotations

import asyncio
import re
import secrets
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from io import BytesIO
from typing import TYPE_CHECKING

from gateway import store
from gateway.store.database import Database, StoreFailure
from gateway.store.rows import File, Owner

if TYPE_CHECKING:
    from sqlalchemy import Connection

CHUNK = 256 * 1024
ID_PREFIX = "file-tg-"  # No provider's id has a second hyphen.
SWEEP_PAUSE = 0.02  # Other processes poll for SQLite's write lock, and would miss a shorter gap.
is_file_id = re.compile(ID_PREFIX + "[0-9a-f]{30}").fullmatch


def new_file(name: str, purpose: str, mime: str, lifetime: float | None, size: int = 0) -> File:
    """Describe a file that is yet to be written. `lifetime` is in seconds, and `size` is what is expected."""
    now = time.time()
    file_id = f"{ID_PREFIX}{int(now * 1e6):014x}{secrets.token_hex(8)}"
    return File(file_id, now, None if lifetime is None else now + lifetime, name, purpose, mime, size)


class FileWriter:
    def __init__(self, database: Database, file: File) -> None:
        self.file = replace(file, size=0)  # Its size is what has been stored so far.
        self._database = database
        self._buffer = bytearray()

    async def write(self, data: bytes) -> None:
        self._buffer += data
        while len(self._buffer) >= CHUNK:
            await self.flush()

    async def flush(self) -> None:
        if chunk := bytes(self._buffer[:CHUNK]):
            await self._database.write(store.files.append, self.file.id, self.file.size, chunk)
            del self._buffer[:CHUNK]
            self.file.size += len(chunk)


@asynccontextmanager
async def write_file(
    database: Database, owner: Owner, file: File, quota: int | None = None
) -> AsyncIterator[FileWriter]:
    """The file becomes visible when the block ends, and never if it raises or pauses for `WRITE_LEASE`."""
    writer = FileWriter(database, file)
    await database.write(store.files.begin, owner, file, quota)
    try:
        yield writer
        await writer.flush()
        await database.write(store.files.finish, writer.file)
    except BaseException:
        with suppress(StoreFailure):  # If this fails too, the lease expires by itself.
            await database.write(store.files.abandon, file.id)
        raise


async def read_chunks(database: Database, file: File, offset: int = 0) -> AsyncIterator[bytes]:
    """Raises a 404 if the file is removed meanwhile."""
    while offset < file.size:
        chunk = await database.read(store.files.read_at, file.id, offset)
        offset += len(chunk)
        yield chunk


async def read_lines(
    database: Database, file: File, limit: int, offset: int = 0
) -> AsyncIterator[bytes | None]:
    """Each line from the byte `offset` on, with its line break. None stands for one of over `limit` bytes."""
    pieces: list[bytes] = []
    size = 0
    async for chunk in read_chunks(database, file, offset):
        for piece in BytesIO(chunk):
            size += len(piece)
            if size <= limit:
                pieces.append(piece)
            if piece.endswith(b"\n"):
                yield b"".join(pieces) if size <= limit else None
                pieces, size = [], 0
    if size:
        yield b"".join(pieces) if size <= limit else None


async def sweep_all(database: Database, sweep: Callable[[Connection], bool]) -> None:
    """Run a sweep until nothing remains, and let other writers in between its transactions."""
    while await database.write(sweep):  # noqa: ASYNC110
        await asyncio.sleep(SWEEP_PAUSE)
