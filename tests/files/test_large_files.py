"""A large file passes through a real process without being held in it."""

import hashlib
import random
import re
from pathlib import Path

import pytest

from tests.files.uploading import uploaded

pytestmark = pytest.mark.system


def megabytes(gateway, field):
    status = Path(f"/proc/{gateway.process.pid}/status").read_text()
    return int(re.search(rf"{field}:\s+(\d+)", status)[1]) / 1024


@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="peak memory is read from /proc")
def test_100_mb_go_up_and_down_in_less_than_20_mb(store):
    source, numbers = store.folder / "large.bin", random.Random(1)
    with source.open("wb") as file:
        file.writelines(numbers.randbytes(2**20) for _ in range(100))
    gateway = store.spawn()
    uploaded(gateway)  # The store's libraries are loaded by now.
    before, received = megabytes(gateway, "VmRSS"), hashlib.sha256()

    with source.open("rb") as file:
        path = f"/v1/files/{uploaded(gateway, file)}"
    with gateway.http.stream("GET", f"{path}/content") as reply:
        for chunk in reply.iter_bytes():
            received.update(chunk)
    gateway.http.delete(path).raise_for_status()

    added = megabytes(gateway, "VmHWM") - before
    print(f"{store.kind}: the peak was {added:.1f} MB higher")
    assert added < 20
    with source.open("rb") as file:
        assert received.digest() == hashlib.file_digest(file, "sha256").digest()
