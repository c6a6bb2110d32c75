"""Config as people write it, and what they are told when it is wrong."""

import json
import os

import pytest

from gateway.cli import main
from gateway.config.load import load
from tests.harness import clean_env

SECRET = "sk-hush-0123456789"
LOCAL = "providers:\n  local: {wire: openai-chat, base_url: 'http://127.0.0.1:9/v1'}\n"
SAMPLE = """\
providers:
  local:
    wire: openai-chat
    base_url: http://127.0.0.1:9/v1
    api_key: local-key
models:
  café:
    targets: [local/llama]
turn:
  max_steps: 7
  heartbeat: 2.5
"""


@pytest.fixture(autouse=True)
def env(monkeypatch, tmp_path):
    """An environment of its own, since loading `.env` changes it."""
    monkeypatch.setattr(os, "environ", clean_env())
    monkeypatch.chdir(tmp_path)
    return os.environ


@pytest.fixture
def read(tmp_path):
    """Load a config from a folder that is not the working directory."""

    def read(text, files=None):
        folder = tmp_path / "etc"
        folder.mkdir(exist_ok=True)
        for name, content in {"turngate.yaml": text, **(files or {})}.items():
            (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return load(folder / "turngate.yaml", 4000)

    return read


def key_of(setup, name):
    key = setup.endpoints[name].config.api_key
    return key and key.get_secret_value()


def revealed(secrets):
    return {name: value.get_secret_value() for name, value in secrets.items()}


@pytest.mark.parametrize(
    "text",
    [
        SAMPLE.replace("\n", "\r\n"),
        SAMPLE.encode("utf-8-sig"),
        SAMPLE.encode("utf-16"),
        SAMPLE.replace(": 7", ': "7"').replace("2.5", "'2.5'"),
        SAMPLE.replace(": 7", ": 07").replace("2.5", "2.50"),
        SAMPLE + "tools:\nkeys:\nretry:\nmcpServers:\n",
        SAMPLE.replace("local-key", '"local-key\\n"'),
        SAMPLE.replace("[local/llama]", "local/llama"),
        SAMPLE.replace("  max_steps: 7", "  <<: {max_steps: 7}"),
    ],
    ids="crlf bom utf-16 quoted padded empty-sections newline-in-key lone-target merge".split(),  # noqa: SIM905
)
def test_other_ways_to_write_a_file_mean_the_same(read, text):
    setup = read(text)
    assert (setup.config.turn.max_steps, setup.config.turn.heartbeat) == (7, 2.5)
    assert setup.config.models["café"].targets == [{"local/llama": 1}]
    assert key_of(setup, "local") == "local-key"
    assert setup.config == read(SAMPLE).config


@pytest.mark.parametrize("text", ["", "# nothing yet\n", "---\n", "providers:\n"])
def test_an_empty_file_is_the_defaults(read, text):
    setup = read(text)
    assert (setup.endpoints, setup.config.turn.max_steps) == ({}, 20)


@pytest.mark.parametrize(
    "value", ["0123", "1.10", "2023-06-01", "2023-13-45", "12:30", "1_000", "0x1F", "42"]
)
def test_text_that_looks_like_a_number_or_a_date_is_kept_as_written(read, value):
    config = read(f"keys:\n  on:\n    secret: {value}\ntools:\n  2024:\n    command: [run, {value}]").config
    assert config.keys["on"].secret.get_secret_value() == value
    assert config.tools["2024"].command == ["run", value]


def test_a_switch_in_quotes_is_still_a_switch(read):
    tool = read("tools: {t: {command: run, require_approval: 'true', serial: 'false'}}").config.tools["t"]
    assert (tool.require_approval, tool.serial) == (True, False)


@pytest.mark.parametrize(
    ("provider", "given", "expected"),
    [
        ("wire: openai-chat", "http://127.0.0.1:9", "http://127.0.0.1:9/v1"),
        ("wire: openai-chat", "http://127.0.0.1:9/v1/", "http://127.0.0.1:9/v1"),
        ("wire: openai-chat", "http://127.0.0.1:9/v1/chat/completions", "http://127.0.0.1:9/v1"),
        ("wire: openai-chat", "http://127.0.0.1:9/api/v4/", "http://127.0.0.1:9/api/v4"),
        ("wire: openai-responses", "http://127.0.0.1:9/", "http://127.0.0.1:9/v1"),
        ("wire: anthropic", "http://127.0.0.1:9/v1/", "http://127.0.0.1:9"),
        ("wire: anthropic", "http://127.0.0.1:9/claude/v1/messages", "http://127.0.0.1:9/claude"),
        ("wire: gemini", "http://127.0.0.1:9/v1beta", "http://127.0.0.1:9"),
        ("preset: azure", "http://127.0.0.1:9/", "http://127.0.0.1:9/openai/v1"),
        ("preset: openrouter", "https://openrouter.ai/api/", "https://openrouter.ai/api/v1"),
        ("preset: groq", "https://api.groq.com", "https://api.groq.com/openai/v1"),
    ],
)
def test_a_base_url_may_have_its_version_or_not(read, provider, given, expected):
    setup = read(f"providers: {{p: {{{provider}, base_url: '{given}', api_key: k}}}}")
    assert setup.endpoints["p"].base_url == expected


def test_variables_and_files_fill_any_string_once(read, env):
    env |= {"PORT": "9", "STEPS": "3", "NESTED": "${PORT}"}
    text = """
    providers:
      p: {wire: gemini, base_url: "http://127.0.0.1:${PORT}", api_key: "${file:key.txt}"}
    tools: {t: {command: [run, "${NESTED}", "$${PORT}", "$PORT"]}}
    turn: {max_steps: "${STEPS}"}
    """
    setup = read(text, {"key.txt": f"\ufeff{SECRET}\r\n"})
    assert (setup.endpoints["p"].base_url, key_of(setup, "p")) == ("http://127.0.0.1:9", SECRET)
    assert setup.config.tools["t"].command == ["run", "${PORT}", "${PORT}", "$PORT"]
    assert setup.config.turn.max_steps == 3
    assert SECRET not in repr(setup)


def test_dotenv_is_read_beside_the_file_and_here_and_the_environment_wins(read, env, tmp_path):
    env["REAL"] = "environment"
    (tmp_path / ".env").write_text("HERE=here\nBESIDE=here\n")
    files = {".env": '\ufeffBESIDE="beside"\r\nexport REAL=beside\r\n'}
    config = read('tools: {t: {command: ["${BESIDE}", "${HERE}", "${REAL}"]}}', files).config
    assert config.tools["t"].command == ["beside", "here", "environment"]


def test_paths_are_relative_to_the_file(read, tmp_path):
    config = read("tools: {t: {python: mine.py}}\nca_bundle: ca.pem", {"mine.py": "", "ca.pem": ""}).config
    assert config.folder == tmp_path / "etc"
    assert (config.tools["t"].python, config.ca_bundle) == (
        config.folder / "mine.py",
        config.folder / "ca.pem",
    )


def test_known_providers_switch_on_from_the_environment(env):
    env |= {
        "ANTHROPIC_API_KEY": "a\n",
        "GOOGLE_API_KEY": "g",
        "GROQ_API_KEY": " ",
        "AZURE_OPENAI_API_KEY": "z",
    }
    env |= {"OPENAI_API_KEY": "o", "OPENAI_BASE_URL": "http://127.0.0.1:9"}
    setup = load(None, 4000)
    assert {name: (each.base_url, key_of(setup, name)) for name, each in setup.endpoints.items()} == {
        "anthropic": ("https://api.anthropic.com", "a"),
        "gemini": ("https://generativelanguage.googleapis.com", "g"),
        "openai": ("http://127.0.0.1:9/v1", "o"),
    }


def test_the_gateway_is_not_its_own_provider(env):
    env |= {"OPENAI_API_KEY": "gateway-key", "OPENAI_BASE_URL": "http://localhost:4000/v1"}
    assert load(None, 4000).endpoints == {}


def test_the_environments_key_does_not_follow_a_provider_to_another_address(read, env):
    env["OPENAI_API_KEY"] = SECRET
    assert key_of(read("providers: {openai: {base_url: 'http://127.0.0.1:9'}}"), "openai") is None
    assert key_of(read("providers:\n  openai:\n"), "openai") == SECRET


@pytest.mark.parametrize("braces", [True, False])
def test_a_desktop_clients_servers_become_tools(read, env, braces):
    env["TOKEN"] = SECRET
    servers = {
        "files": {"command": "npx", "args": ["-y", "server", 8], "env": {"TOKEN": "${TOKEN}"}},
        "docs": {"type": "http", "url": "http://127.0.0.1:9/mcp", "headers": {"X-Key": "${TOKEN}"}},
        "old": {"type": "stdio", "command": "old", "disabled": True},
    }
    block = json.dumps({"mcpServers": servers}, indent=2)
    rest = "\ntools: {mine: {command: mine}}\nmodels: {m: {targets: local/m, tools: [docs]}}\n" + LOCAL
    tools = read(block if braces else block[1:-1].strip() + rest).config.tools
    assert set(tools) == {"files", "docs"} | (set() if braces else {"mine"})
    assert tools["files"].command == ["npx", "-y", "server", "8"]
    assert revealed(tools["files"].env) == {"TOKEN": SECRET}
    assert (tools["docs"].url, revealed(tools["docs"].headers)) == (
        "http://127.0.0.1:9/mcp",
        {"X-Key": SECRET},
    )


MISTAKES = {
    "provider: {}": "provider: unknown key; did you mean 'providers'?",
    "providers: {openai: {apikey: SECRET}}": "providers.openai.apikey: unknown key; did you mean 'api_key'?",
    "models: {'m[1m]': {targets: a/b, turn: {maxsteps: 1}}}": "models.m[1m].turn.maxsteps: unknown key; did",
    "providers: {antropic: {api_key: SECRET}}": "did you mean 'anthropic'?",
    "providers: {p: {wire: openai}}": "providers.p.wire: expected 'anthropic'",
    "providers: {p: {wire: gemini}}": "providers.p.base_url: expected the provider's address",
    "providers: {anthropic: {}}": "providers.anthropic.api_key: expected a key, here or in ANTHROPIC_API_KEY",
    "providers: {anthropic: {api_key: ''}}": "providers.anthropic.api_key: expected a key",
    "providers: {anthropic: SECRET}": "providers.anthropic: expected keys and values",
    "providers: {anthropic: {api_key: [SECRET]}}": "providers.anthropic.api_key: expected text",
    "providers: {anthropic: {api_key: “SECRET”}}": "providers.anthropic.api_key: expected one line of ASCII",
    "providers: {anthropic: {api_key:SECRET}}": "line 1: expected 'key: value', with a space",
    "providers: {anthropic: {api_key: *SECRET}}": "needs quotes",
    "keys:\n  a:\n    secret: !SECRET": "line 3, column 13: not valid YAML: a value that starts with",
    "keys:\n  a:\n    secret: {{SECRET}}": "line 3: expected a name",
    "providers: {anthropic: {api_key: ${KEY}}}": 'write "${NAME}" in quotes',
    "keys: {a: {secret: '${UNSET}'}}": "keys.a.secret: the environment variable UNSET is not set",
    "keys: {a: {secret: '${UNSET:-SECRET}'}}": "keys.a.secret: expected ${NAME} or ${file:PATH}",
    "keys: {a: {secret: '${file:none}'}}": "keys.a.secret: can't read",
    "keys: {a: {secret: ''}}": "keys.a.secret: expected a secret",
    "keys: {a: {models: [m]}}": "keys.a: expected exactly one of secret and secret_hash",
    "keys: {a: {secret: SECRET}, b: {secret: SECRET}}": "keys.b.secret: expected a secret of its own",
    "keys: [SECRET]": "keys: expected keys and values",
    "providers: {vllm: {base_url: 'localhost:8000'}}": "providers.vllm.base_url: expected an address",
    "providers: {vllm: {base_url: 'http://me:SECRET@localhost'}}": "base_url: expected no query",
    "providers: {vllm: {base_url: 'http://me:SECRET/x@localhost'}}": "providers.vllm.base_url: expected a",
    LOCAL + "models: {m: {targets: [locl/x]}}": "models.m.targets[0]: unknown provider 'locl'; did you mean",
    LOCAL + "models: {m: {targets: [llama]}}": "models.m.targets[0]: expected provider/model",
    LOCAL + "models: {m: {targets: local/x, tools: [docs]}}": "models.m.tools: unknown tool server 'docs'",
    "tools: {t: {}}": "tools.t: expected exactly one of url, command and python",
    "tools: {t: {python: none.py}}": "tools.t.python: expected a file",
    "tools: {t: {command: run, serial: {a: b}}}": "tools.t.serial: expected",
    'tools: {t: {command: "C:\\mcp\\run.exe"}}': "backslashes in single quotes",
    "turn: {heartbeat: 15s}": "turn.heartbeat: expected a number, with no unit",
    "turn: {max_steps: 0}": "turn.max_steps: expected greater than 0",
    "turn: {lifetime: null, tool_timeout: null}": "turn: tool_timeout and lifetime can't both be null",
    "profiles: {'m*': {max_outptu: 5}}": "profiles.m*.max_outptu: unknown key; did you mean 'max_output'?",
    "turn:\n\tmax_steps: 1": "indent with spaces, not tabs",
    "```yaml\nturn: {}\n```": "remove the ``` lines",
    "turn:\n  max_steps:\xa05\n  heartbeat: 1": "no-break spaces",
    "keys:\n  a:\n    secret:\n": "keys.a: expected exactly one of secret and secret_hash",
    "turn: {}\nturn: {}": "line 2: 'turn' is given twice",
    "- SECRET": "the file: expected keys and values",
    "mcpServers: {d: {type: sse, url: 'http://127.0.0.1:9/sse'}}": "mcpServers.d.type: the old SSE transport",
    "mcpServers: {d: {command: run, arg: [SECRET]}}": "mcpServers.d.arg: unknown key; did you mean 'args'?",
    "mcpServers: {d: {args: [SECRET]}}": "mcpServers.d: expected either command",
    "mcpServers: {d: {command: a}}\ntools: {d: {command: b}}": "mcpServers.d: is in tools too",
    "tools: {mcpServers: {d: {command: a}}}": "tools.mcpServers: expected at the top level",
}


@pytest.fixture
def complaint(capsys, monkeypatch):
    monkeypatch.setattr("uvicorn.Server.run", lambda *_, **__: pytest.fail("the config was accepted"))

    def serve():
        with pytest.raises(SystemExit) as stopped:
            main(["serve", "--config", "mine.yaml", "--port", "0"])
        assert stopped.value.code == 2
        return capsys.readouterr().err

    return serve


@pytest.mark.parametrize("text", MISTAKES)
def test_a_mistake_gets_the_file_the_path_and_the_cure_and_never_a_secret(text, tmp_path, complaint):
    (tmp_path / "mine.yaml").write_text(text.replace("SECRET", SECRET), "utf-8")
    said = complaint()
    assert said.startswith("turngate: mine.yaml: ")
    assert MISTAKES[text] in said
    assert SECRET not in said


def test_every_mistake_in_the_schema_is_listed_at_once(tmp_path, complaint):
    (tmp_path / "mine.yaml").write_text("turn: {max_steps: many}\nretry: {atempts: 1}")
    assert [line.split(": ")[2] for line in complaint().splitlines()] == ["turn.max_steps", "retry.atempts"]


def test_a_file_that_is_missing_or_in_another_encoding_says_so(tmp_path, complaint):
    assert "mine.yaml: can't be read: No such file" in complaint()
    (tmp_path / "mine.yaml").write_bytes(SAMPLE.encode("cp1252"))
    assert "is not UTF-8 text" in complaint()
