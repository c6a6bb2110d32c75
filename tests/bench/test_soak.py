import subprocess
import sys

import pytest

from tests.harness import ROOT, clean_env


@pytest.mark.system
@pytest.mark.skipif(sys.platform != "linux", reason="the soak reads /proc")
def test_a_short_soak_leaves_nothing_behind():
    command = [sys.executable, "-m", "bench.soak", "--seconds", "4", "--clients", "12", "--seed", "7"]
    done = subprocess.run(command, cwd=ROOT, env=clean_env(), capture_output=True, text=True, timeout=150)
    assert done.returncode == 0, done.stdout + done.stderr
    assert all(f"'{kind}':" in done.stdout for kind in ("stopped reading", "gave up", "left"))
