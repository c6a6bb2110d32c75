import pytest
import yaml

from gateway.cli import main
from gateway.config.load import build
from gateway.simulator import Refuse, Reply
from tests.harness import in_thread

THEIRS = """
model_list:
  - model_name: smart
    litellm_params:
      model: anthropic/claude-sonnet-5-6
      api_key: os.environ/CLAUDE_KEY
      weight: 3
      temperature: 0.2
  - model_name: smart
    litellm_params: {model: anthropic/claude-sonnet-5-6, api_key: os.environ/SECOND_KEY}
  - model_name: smart
    litellm_params:
      model: bedrock/converse/us.anthropic.claude-sonnet-5
      aws_region_name: eu-west-1
      order: 2
  - model_name: gpt
    litellm_params: {model: gpt-6-sol, api_key: "sk-${literal}"}
  - model_name: azure
    litellm_params:
      model: azure/deploy
      api_base: "https://x.example.com/"
      api_key: k
      api_version: 2024-10-21
  - model_name: local
    litellm_params:
      model: openai/org/llama
      api_base: "http://127.0.0.1:8000/v1"
      input_cost_per_token: 2e-7
  - model_name: "groq/*"
    litellm_params: {model: "groq/*", api_key: os.environ/CLAUDE_KEY}
  - model_name: exotic
    litellm_params: {model: sagemaker/endpoint, api_key: a-secret}
litellm_settings:
  drop_params: true
  num_retries: 2
  request_timeout: 90
  success_callback: [langfuse]
  fallbacks: [{gpt: [local, exotic]}]
router_settings: {model_group_alias: {gpt-4: gpt}, redis_host: os.environ/REDIS_HOST, allowed_fails: 1}
general_settings: {master_key: os.environ/MASTER, database_url: "postgresql://u:a-secret@db/litellm"}
mcp_servers:
  docs:
    url: "http://127.0.0.1:9000/mcp"
    transport: http
    auth_type: bearer_token
    auth_value: os.environ/MASTER
  files: {command: npx, args: [-y, server], transport: stdio}
"""
ENV = {"CLAUDE_KEY": "one", "SECOND_KEY": "two", "MASTER": "master-key", "REDIS_HOST": "cache"}


@pytest.fixture
def imported(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(text):
        (tmp_path / "litellm.yaml").write_text(text)
        main(["import-litellm", "litellm.yaml"])
        return yaml.safe_load((tmp_path / "turngate.yaml").read_text()), capsys.readouterr().err

    return run


def test_models_weights_fallbacks_and_settings_are_carried(imported, tmp_path):
    written, _ = imported(THEIRS)
    setup = build(written, tmp_path, ENV)
    config = setup.config
    assert config.models["smart"].weights == {
        "anthropic/claude-sonnet-5-6": (0, 1),
        "anthropic-2/claude-sonnet-5-6": (1, 1),
        "bedrock/us.anthropic.claude-sonnet-5": (2, 1),
    }
    assert [*config.models["gpt-4"].weights] == ["openai/gpt-6-sol", "compatible/org/llama"]
    keys = {
        name: each.config.api_key and each.config.api_key.get_secret_value()
        for name, each in setup.endpoints.items()
    }
    assert (keys["anthropic"], keys["anthropic-2"], keys["openai"], keys["groq"]) == (
        "one",
        "two",
        "sk-${literal}",
        "one",
    )
    assert setup.endpoints["azure"].base_url == "https://x.example.com/openai/v1"
    assert setup.endpoints["bedrock"].region == "eu-west-1"
    assert config.prices["compatible/org/llama"].input == 0.2
    assert (config.retry.attempts, config.turn.request_timeout, config.cooldown.failures) == (3, 90, 2)
    assert config.redis.get_secret_value() == "redis://cache:6379"
    assert config.tools["docs"].headers["Authorization"].get_secret_value() == "Bearer master-key"
    assert config.tools["files"].command == ["npx", "-y", "server"]
    assert config.keys["master"].admin


def test_all_that_is_not_carried_is_listed_without_its_value(imported):
    _, said = imported(THEIRS)
    assert [line.split()[0].rstrip(":") for line in said.partition("or changed:\n")[2].splitlines()] == [
        "providers",
        "model_list[5]",
        "model_list[7]",
        "models.smart",
        "fallbacks",
        "timeout",
        "model_list[0].litellm_params.temperature",
        "model_list[4].litellm_params.api_version",
        "litellm_settings.success_callback",
        "general_settings.database_url",
    ]
    assert "a-secret" not in said


def test_the_imported_config_serves_and_falls_back(imported, sim, tmp_path):
    written, _ = imported(f"""
model_list:
  - {{model_name: a, litellm_params: {{model: anthropic/first, api_base: "{sim.origin}", api_key: k}}}}
  - {{model_name: b, litellm_params: {{model: openai/second, api_base: "{sim.origin}/v1"}}}}
router_settings: {{num_retries: 0, fallbacks: [{{a: [b]}}]}}
""")
    sim.script("first", Refuse(500))
    sim.script("second", Reply("From the second."))
    with in_thread(written, tmp_path) as gateway:
        assert gateway.ask("chat", "a").json()["choices"][0]["message"]["content"] == "From the second."


def test_a_weight_of_zero_is_a_fallback_and_a_password_stays_whole(imported):
    written, _ = imported("""
model_list:
  - {model_name: a, litellm_params: {model: groq/spare, weight: 0}}
  - {model_name: a, litellm_params: {model: groq/main}}
router_settings: {redis_host: cache, redis_password: "p/a#ss"}
""")
    assert written["models"]["a"]["targets"] == ["groq/main", "groq/spare"]
    assert written["redis"] == "redis://:p%2Fa%23ss@cache:6379"


def test_an_existing_config_is_not_overwritten(imported, tmp_path):
    (tmp_path / "turngate.yaml").write_text("# mine")
    with pytest.raises(SystemExit, match="--output"):
        imported(THEIRS)
    assert (tmp_path / "turngate.yaml").read_text() == "# mine"


@pytest.mark.parametrize("text", ["", "providers: {}", "model_list: [gpt]", "model_list: ["])
def test_a_file_that_is_not_litellms_is_named(imported, text):
    with pytest.raises(SystemExit, match=r"litellm\.yaml: (model_list|line)"):
        imported(text)


def test_a_config_with_no_master_key_is_said_to_be_open(imported):
    assert "LITELLM_MASTER_KEY" in imported("{model_list: [], litellm_settings: {drop_params: true}}")[1]
