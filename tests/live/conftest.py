"""Other people's programs, installed under .cache/live the first time that a test needs them."""

import os
import shutil
import subprocess
import sys

import httpx
import pytest

from tests.harness import ROOT, clean_env, free_port, until

CACHE = ROOT / ".cache" / "live"
LIVE_MODEL = ROOT / "scripts" / "live_model.sh"
EVERYTHING = "@modelcontextprotocol/server-everything"
EVERYTHING_VERSION = "2026.8.31"


@pytest.fixture(scope="session")
def llama(tmp_path_factory):
    """The origin of a llama.cpp server."""
    if origin := os.environ.get("TURNGATE_LIVE_URL"):
        yield origin.rstrip("/").removesuffix("/v1")
        return
    if not (CACHE / "llama" / "bin" / "llama-server").exists() and not shutil.which("micromamba"):
        pytest.skip(
            "no llama.cpp: put micromamba on PATH and this installs it, or set TURNGATE_LIVE_URL to the "
            "address of a llama-server whose model can call tools (scripts/live_model.sh has the options)"
        )
    subprocess.run(
        [LIVE_MODEL, "install"], env={**os.environ, "PYTHON": sys.executable}, check=True, timeout=1800
    )

    port, log = free_port(), tmp_path_factory.mktemp("llama") / "server.log"
    origin = f"http://127.0.0.1:{port}"
    with log.open("wb") as output:
        server = subprocess.Popen(
            [LIVE_MODEL, "serve", str(port)], env=clean_env(), stdout=output, stderr=output
        )

    def loaded():
        assert server.poll() is None, log.read_text()
        try:
            return httpx.get(f"{origin}/health", trust_env=False, verify=False).is_success
        except httpx.TransportError:
            return False

    try:
        until(loaded, 120)
        yield origin
    finally:
        server.kill()
        server.wait()


@pytest.fixture(scope="session")
def everything():
    """The command that runs MCP's reference server over stdio."""
    node, npm = shutil.which("node"), shutil.which("npm")
    if not node or not npm:
        pytest.skip(f"no Node.js: put node and npm on PATH and this installs {EVERYTHING}")
    prefix = CACHE / f"everything-{EVERYTHING_VERSION}"
    script = prefix / "node_modules" / EVERYTHING / "dist" / "index.js"
    if not script.exists():
        options = ["--ignore-scripts", "--no-audit", "--no-fund", "--prefix", prefix]
        subprocess.run(
            [npm, "install", *options, f"{EVERYTHING}@{EVERYTHING_VERSION}"], check=True, timeout=600
        )
    return [node, str(script), "stdio"]
