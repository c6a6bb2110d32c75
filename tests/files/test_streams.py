"""A file while it is being written, read or removed."""

import asyncio

import httpx
import pytest

from gateway.store import cleanup, files
from gateway.store.file_streams import CHUNK, new_file, read_lines, write_file
from gateway.store.rows import Owner
from tests.files.uploading import uploaded
from translators.errors import Failure


def writing(database, size=0, quota=None):
    return write_file(database, Owner("a"), new_file("f", "batch", "text/plain", None, size), quota)


def test_an_unfinished_file_is_unseen_holds_its_quota_and_is_swept_once_its_writer_is_gone(store):
    database = store.database()

    async def scenario():
        async with writing(database, 2 * CHUNK) as writer:
            await writer.write(b"x" * CHUNK)
            store.sweep()
            assert len(store.rows("files", "file_chunks")) == 2
            assert await database.read(files.get_many, "a", [writer.file.id]) == []
            assert await database.read(files.page, "a", None, None, True, 10) == []
            with pytest.raises(Failure, match="Delete some"):
                async with writing(database, 1, quota=2 * CHUNK):
                    pass
            store.execute(f"UPDATE files SET expires_at = expires_at - {files.WRITE_LEASE}")
            store.sweep()
            assert store.rows("files", "file_chunks") == []

    with pytest.raises(Failure, match="timed out"):
        asyncio.run(scenario())


def test_a_file_that_is_erased_while_it_is_written_does_not_come_back(store):
    database = store.database()

    async def scenario():
        async with writing(database) as writer:
            await writer.write(b"x" * (CHUNK + 1))
            await database.write(cleanup.erase, "a", None, False)

    with pytest.raises(Failure, match="erased"):
        asyncio.run(scenario())
    store.sweep()
    assert store.rows("files", "file_chunks") == []


def test_a_failed_write_is_swept_at_once_and_a_few_chunks_at_a_time(store):
    database = store.database()

    async def scenario():
        async with writing(database) as writer:
            for _ in range(20):
                await writer.write(b"x")
                await writer.flush()
            raise OSError

    with pytest.raises(OSError):
        asyncio.run(scenario())
    assert database.run(True, cleanup.sweep) and len(store.rows("file_chunks")) == 4
    assert not database.run(True, cleanup.sweep) and store.rows("files", "file_chunks") == []


def test_lines_are_read_across_chunks_and_from_an_offset(store):
    database, long = store.database(), b"y" * CHUNK + b"\n"

    async def lines(limit, offset=0):
        async with writing(database) as writer:
            await writer.write(b"a\rb\r\n\n" + long + b"end")
        return [line async for line in read_lines(database, writer.file, limit, offset)]

    assert asyncio.run(lines(2 * CHUNK)) == [b"a\rb\r\n", b"\n", long, b"end"]
    assert asyncio.run(lines(10, offset=5)) == [b"\n", None, b"end"]


def test_a_download_that_loses_its_file_does_not_look_whole(gateway, shared):
    file_id = uploaded(gateway, b"x" * (CHUNK + 1))
    shared.execute(f"DELETE FROM file_chunks WHERE file_id = '{file_id}' AND start > 0")
    with pytest.raises(httpx.TransportError):
        gateway.http.get(f"/v1/files/{file_id}/content")
