"""A gateway with no batches loads none of what they need."""

import subprocess
import sys

import pytest

from tests.harness import ROOT, clean_env


@pytest.mark.system
def test_the_sdks_are_not_imported_at_start():
    heavy = {"anthropic", "google.genai", "httpx2", "gateway.api.batches.run"}
    script = f"import sys, gateway.app; assert not {heavy} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, env=clean_env(), check=True)
