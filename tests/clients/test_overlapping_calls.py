"""Why only a step's first call streams on Chat and Messages. If an SDK changes, that can be reconsidered."""

import json
import shutil
import subprocess

import pytest

from tests.clients import installs
from tests.clients.rig import HERE
from tests.harness import clean_env

pytestmark = pytest.mark.clients


@pytest.mark.parametrize(
    ("surface", "install", "finished"),
    [
        ("chat", installs.node_clients, ['{"n":0', '{"n":1']),
        ("messages", installs.anthropic_sdk, ["call_1", "call_1"]),
    ],
)
def test_an_sdk_misreads_two_calls_that_are_open_at_once(surface, install, finished, tmp_path):
    (tmp_path / "node_modules").symlink_to(install())
    command = ["node", shutil.copy(HERE / "node" / "overlapping_calls.mjs", tmp_path), surface]
    done = subprocess.run(
        command, env=clean_env(HOME=str(tmp_path)), capture_output=True, text=True, timeout=60
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)[:2] == finished
