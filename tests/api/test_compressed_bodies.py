"""A compressed body is read as a plain one would be, and is limited by its size when unpacked."""

import asyncio
import gzip
import json
import random
import sys
import tracemalloc
import zlib

import httpx
import pytest

from gateway.api.compression import unpack_whole
from gateway.simulator import Reply
from tests.harness import MODELS, PATHS, SURFACES, question, target
from translators.errors import Failure

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

PACK = {"gzip": gzip.compress, "deflate": zlib.compress, "zstd": zstd.compress}
BODY = json.dumps(question("chat", target("openai-chat"))).encode()


def post(gateway, content, encoding, path=PATHS["chat"], kind="application/json"):
    headers = {"content-encoding": encoding, "content-type": kind, "authorization": "Bearer any"}
    return gateway.http.post(path, content=content, headers=headers)


def refusal(reply):
    return reply.status_code, reply.json()["error"]["code"]


def test_every_encoding_is_read_on_every_surface(serve, sim):
    gateway, text = serve(), random.Random(1).randbytes(50_000).hex() + "é" * 60_000
    sim.respond(MODELS["openai-chat"], Reply("Hello."))
    for surface, encoding in zip(SURFACES, PACK, strict=True):
        body = json.dumps(question(surface, target("openai-chat"), text)).encode()
        post(gateway, PACK[encoding](body), encoding, PATHS[surface]).raise_for_status()
        assert sim.seen()[-1].user_texts == [text]
    for encoding, content in [
        ("X-GZip, identity", gzip.compress(BODY[:9]) + gzip.compress(BODY[9:])),
        ("zstd", zstd.compress(BODY[:9]) + zstd.compress(BODY[9:])),
        ("deflate", zlib.compress(BODY, wbits=-15)),
        ("identity", BODY),
    ]:
        assert post(gateway, content, encoding).status_code == 200, encoding
    assert post(gateway, b"", "gzip", "/v1/conversations").status_code == 200


def test_a_body_that_cannot_be_unpacked_is_refused_in_words(serve, sim):
    gateway = serve()
    for encoding, pack in PACK.items():
        whole = pack(BODY)
        for content in (BODY, whole[:-1], whole[:5], whole + b"more than the body"):
            assert refusal(post(gateway, content, encoding)) == (400, "invalid_encoding"), (encoding, content)
        assert "cut short" in post(gateway, whole[:-1], encoding).text
    wrong_sum = gzip.compress(BODY)[:-8] + bytes(8)
    assert "incorrect data check" in post(gateway, wrong_sum, "gzip").text
    wide = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 24})
    assert "too much memory" in post(gateway, wide.compress(BODY) + wide.flush(), "zstd").text
    for encoding in ("br", "gzip, gzip"):
        reply = post(gateway, BODY, encoding)
        assert refusal(reply) == (415, "unsupported_encoding")
        assert reply.headers["accept-encoding"] == "gzip, deflate, zstd"
    assert sim.seen() == []


def test_the_limits_count_unpacked_bytes(serve, sim):
    gateway = serve(max_body=2000, max_upload=3000)
    sim.respond(MODELS["openai-chat"], Reply("Hello."))
    for encoding, pack in PACK.items():
        assert post(gateway, pack(BODY.ljust(2000)), encoding).status_code == 200
        assert refusal(post(gateway, pack(BODY.ljust(2001)), encoding)) == (413, "request_too_large")

    def upload(size, cut=None):
        form = httpx.Request("POST", "/", files={"file": ("a.txt", b"a" * size)}, data={"purpose": "batch"})
        return post(
            gateway, gzip.compress(form.read())[:cut], "gzip", "/v1/files", form.headers["content-type"]
        )

    assert gateway.http.get(f"/v1/files/{upload(2500).json()['id']}/content").content == b"a" * 2500
    assert "max_upload" in upload(3000).text
    assert refusal(upload(2500, cut=-1)) == (400, "invalid_encoding")


@pytest.mark.parametrize("encoding", PACK)
async def test_a_body_over_the_limit_takes_little_memory_and_lets_others_run(encoding):
    packed, turns = PACK[encoding](bytes(9 << 20)), 0
    tracemalloc.start()
    try:
        task = asyncio.create_task(unpack_whole(encoding, [packed], 8 << 20))
        while not task.done():
            turns += 1
            await asyncio.sleep(0)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert task.exception().status == 413 and turns >= 32 and peak < 3 << 20


@pytest.mark.parametrize("encoding", PACK)
async def test_where_a_body_is_split_makes_no_difference(encoding):
    for size in (0, 1, (1 << 18) - 1, 1 << 18, (1 << 18) + 1, 1 << 19):
        packed = PACK[encoding](bytes(size)) * 2
        for step in (1, 7, len(packed)):
            chunks = [packed[at : at + step] for at in range(0, len(packed), step)]
            assert b"".join(await unpack_whole(encoding, chunks, 1 << 20)) == bytes(2 * size)


async def test_empty_members_do_not_go_on_for_ever():
    with pytest.raises(Failure, match="10,000 parts"):
        await unpack_whole("gzip", [gzip.compress(b"") * 10_001], 1 << 20)
