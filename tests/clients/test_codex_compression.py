"""Codex compresses its requests with zstd, but only under a ChatGPT login and to a provider named OpenAI."""

import json
from base64 import urlsafe_b64encode
from datetime import UTC, datetime

import pytest

from gateway.api import exchange
from gateway.simulator import Reply
from tests.clients.rig import HERE
from tests.harness import MODELS, target

pytestmark = pytest.mark.clients


def dummy_login():
    claims = {"exp": 2**33, "https://api.openai.com/auth": {"chatgpt_plan_type": "plus"}}
    token = f"e30.{urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip('=')}.none"
    tokens = {"id_token": token, "access_token": token, "refresh_token": "none", "account_id": "none"}
    return {"auth_mode": "chatgpt", "tokens": tokens, "last_refresh": datetime.now(UTC).isoformat()}


@pytest.mark.parametrize("wire", ["anthropic"])
def test_codex_is_understood_when_it_compresses(run, serve, sim, wire, node_modules, tmp_path, monkeypatch):
    encodings, read = [], exchange.read_encoding
    monkeypatch.setattr(exchange, "read_encoding", lambda header: encodings.append(header) or read(header))
    origin, home = serve(models={"smart": {"targets": [target(wire)]}}).origin, tmp_path / "home" / ".codex"
    config = (HERE / "codex" / "config.toml").read_text().replace("http://127.0.0.1:4000", origin)
    config = config.replace('"Turngate"', '"OpenAI"')
    config = config.replace('env_key = "TURNGATE_KEY"', "requires_openai_auth = true")
    home.mkdir()
    (home / "config.toml").write_text(f'chatgpt_base_url = "{origin}/none"\n{config}')
    (home / "auth.json").write_text(json.dumps(dummy_login()))
    sim.respond(MODELS[wire], Reply("Paris."))

    done = run(node_modules / ".bin" / "codex", "exec", "--skip-git-repo-check", "Where?")

    assert "Paris." in done.stdout and encodings == ["zstd"]
