"""Install as users do, and run the main job away from the checkout."""

import subprocess
import sys

import pytest

from tests.harness import ROOT, as_process

pytestmark = pytest.mark.packaging


def run(*command):
    subprocess.run([str(word) for word in command], check=True, timeout=900)


@pytest.fixture(params=["wheel", "git"])
def command(request, tmp_path):
    run(sys.executable, "-m", "venv", tmp_path / "env")
    pip = (tmp_path / "env/bin/pip", "install", "--quiet")
    if request.param == "wheel":  # as the Dockerfile does it
        build = (sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--no-build-isolation")
        run(*build, "--wheel-dir", tmp_path, ROOT)
        run(*pip, "--require-hashes", "--no-deps", "-r", ROOT / "requirements.lock")
        run(*pip, "--no-deps", *tmp_path.glob("turngate-*.whl"))
    else:  # the last commit, with no extras and the dependencies that pip picks
        # From a repository of its own: pip's partial clone of a shallow checkout makes git fetch without end.
        copy, archive = tmp_path / "repository", tmp_path / "head.tar"
        git = ("git", "-C", copy, "-c", "user.name=test", "-c", "user.email=test@example.com")
        run("git", "init", "--quiet", copy)
        run("git", "-C", ROOT, "archive", "--output", archive, "HEAD")
        run("tar", "-xf", archive, "-C", copy)
        run(*git, "add", "--all")
        run(*git, "commit", "--quiet", "--message", "Copy")
        run(*pip, f"git+{copy.as_uri()}")
    return tmp_path / "env/bin/turngate"


def test_an_installed_gateway_runs_a_stored_tool_turn_and_serves_its_console(command, tmp_path):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    with as_process(None, elsewhere, installed=command) as gateway:
        made = gateway.ask("responses", "demo/anthropic", "What time is it?").json()
        stored = gateway.http.get(f"/v1/responses/{made['id']}").json()
        assert stored["status"] == "completed"
        assert [item["name"] for item in stored["output"] if item["type"] == "mcp_call"] == ["current_time"]
        assert "Turngate" in gateway.http.get("/console", follow_redirects=True).text
