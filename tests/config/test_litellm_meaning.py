"""What a LiteLLM config meant is either kept or listed."""

from pathlib import Path

import pytest

from gateway.config.errors import ConfigError
from gateway.config.litellm import convert
from gateway.config.load import build


def entry(name, model, info=None, **params):
    return {
        "model_name": name,
        "litellm_params": {"model": model, "api_key": "k", **params},
        "model_info": info,
    }


def imported(*entries, **router):
    theirs = {"model_list": [*entries], "litellm_settings": {"drop_params": True}, "router_settings": router}
    written, notes = convert(theirs)
    return build(written, Path(), {}).config, notes


def test_only_listed_models_are_served_unless_any_was():
    config, notes = imported(entry("a", "groq/a"), entry("g-*", "groq/llama-*"))
    assert (config.aliases_only, [*config.models["g-*"].weights], notes) == (True, ["groq/llama-*"], [])
    assert not imported(entry("*", "*"))[0].aliases_only
    assert "left out" in imported(entry("a", "groq/*"))[1][0]


def test_overflow_has_its_own_fallbacks_and_a_groups_rule_comes_before_the_default():
    config, notes = imported(
        *(entry(name, f"groq/{name}") for name in "abcd"),
        entry("x/*", "xai/*"),
        fallbacks=[{"a": ["b"]}, {"b": ["x/grok"]}, {"x/grok": []}],
        default_fallbacks=["d"],
        context_window_fallbacks=[{"a": ["c"]}],
    )
    assert [*config.models["a"].weights] == ["groq/a", "groq/b", "xai/grok"]
    assert [*config.models["c"].weights] == ["groq/c", "groq/d"]
    assert (config.models["a"].context_fallbacks, notes) == (["c"], [])


def test_params_timeouts_and_base_models_are_carried():
    info = {"base_model": "azure/eu/gpt-4o", "mode": "chat"}
    params = {"temperature": 0, "timeout": 30, "extra_body": {"top_k": 5, "min_p": 0.1}}
    config, notes = imported(entry("a", "azure/prod", info, api_base="https://x.example.com", **params))
    assert config.models["a"].params == {"temperature": 0, "top_k": 5, "extra_body": {"min_p": 0.1}}
    assert config.limits("a").request_timeout == 30
    assert config.providers["azure"].deployments == {"prod": "gpt-4o"}
    assert [note.partition(":")[0] for note in notes] == ["timeout"]


def test_what_an_alias_cannot_keep_is_listed():
    config, notes = imported(
        entry("a", "groq/a", seed=1),
        entry("a", "groq/b", seed=2),
        entry("b", "groq/c", temperature=0.5, top_p=7),
        fallbacks=[{"a": ["b", {"model": "b", "api_key": "a-secret"}]}],
    )
    assert (config.models["a"].params, config.models["b"].params) == ({}, {"temperature": 0.5})
    for said in (
        "differ in seed",
        "apply at its fallback 'b'",
        "litellm_params.top_p",
        "entry with settings",
    ):
        assert said in str(notes)
    assert "a-secret" not in str(notes)
    assert convert({"model_list": []})[1][0].startswith("drop_params")


def test_a_compatible_vendor_is_imported_through_its_preset():
    config, notes = imported(entry("a", "fireworks_ai/kimi"), entry("b", "perplexity/sonar"))
    assert ([*config.models["a"].weights], notes) == (["fireworks/accounts/fireworks/models/kimi"], [])


def test_an_opt_in_preset_changes_no_config_that_did_not_ask_for_it():
    def endpoints(**config):
        return build(config, Path(), {"PERPLEXITY_API_KEY": "k"}).endpoints

    assert endpoints() == {}
    assert endpoints(providers={"perplexity": None})["perplexity"].base_url == "https://api.perplexity.ai"
    own = endpoints(providers={"perplexity": {"wire": "openai-chat", "base_url": "http://127.0.0.1:1"}})
    assert (own["perplexity"].preset, own["perplexity"].base_url) == ("", "http://127.0.0.1:1/v1")
    with pytest.raises(ConfigError, match="and add it to providers"):
        endpoints(models={"a": {"targets": "perplexity/sonar"}})


def test_a_fallback_with_settings_of_its_own_is_listed_without_them():
    _, notes = imported(entry("a", "groq/a"), fallbacks=[{"model": "groq/b", "api_key": "a-secret"}])
    assert "entry with settings" in str(notes)
    assert "a-secret" not in str(notes)


def test_a_reference_that_is_no_variables_name_never_becomes_the_secret():
    written, notes = convert({"model_list": [], "general_settings": {"master_key": "os.environ/prod/my-key"}})
    assert written["keys"]["master"]["secret"] == "${SECRET_prod_my_key}"
    assert "os.environ/prod/my-key: set the variable SECRET_prod_my_key" in str(notes)


@pytest.mark.parametrize(
    ("model", "path"),
    [
        ("azure/gpt-4o", "/openai/deployments/prod"),
        ("azure/gpt-4o", "/openai/deployments/prod/chat/completions?api-version=2024-10-21"),
        ("azure/o_series/prod", ""),
        ("azure/gpt5_series/prod", ""),
    ],
)
def test_an_azure_deployment_is_found_however_it_was_named(model, path):
    written, _ = convert({"model_list": [entry("a", model, api_base=f"https://x.example.com{path}")]})
    assert written["models"]["a"]["targets"] == ["azure/prod"]
    assert build(written, Path(), {}).endpoints["azure"].base_url == "https://x.example.com/openai/v1"


def test_a_bare_gemini_name_with_vertex_settings_stays_on_vertex():
    config, _ = imported(entry("a", "gemini-2.5-pro", vertex_project="p", vertex_location="europe-west4"))
    assert [*config.models["a"].weights] == ["vertex/gemini-2.5-pro"]
    assert config.providers["vertex"].region == "europe-west4"


@pytest.mark.parametrize(("prefix", "provider"), [("hosted_vllm", "vllm"), ("azure", "azure")])
def test_an_address_from_litellms_own_variable_is_kept(prefix, provider):
    written, _ = convert({"model_list": [entry("a", f"{prefix}/m")]})
    setup = build(written, Path(), {f"{prefix.upper()}_API_BASE": "https://x.example.com"})
    assert setup.endpoints[provider].base_url.startswith("https://x.example.com/")


def test_redis_gets_its_usual_port_and_a_password_from_a_variable_is_flagged():
    router = {"redis_host": "cache", "redis_port": None, "redis_password": "os.environ/WORD"}
    written, notes = convert({"model_list": [], "router_settings": router})
    assert written["redis"] == "redis://:${WORD}@cache:6379"
    assert "percent-encode" in str(notes)


def test_a_fallback_with_settings_does_not_hide_the_defaults():
    own = [{"model": "groq/z", "api_key": "a-secret"}]
    config, _ = imported(entry("a", "groq/a"), entry("b", "groq/b"), fallbacks=own, default_fallbacks=["b"])
    assert "groq/b" in str(config.models["a"].targets)


def test_azure_loads_with_litellms_own_variables_which_are_named():
    written, notes = convert({"model_list": [entry("a", "azure/m", api_key=None), entry("b", "vllm/m")]})
    setup = build(written, Path(), {"AZURE_API_BASE": "https://x.example.com", "AZURE_API_KEY": "k"})
    assert setup.endpoints["azure"].base_url == "https://x.example.com/openai/v1"
    assert "set AZURE_API_BASE and AZURE_API_KEY" in str(notes)


def test_a_deployment_in_an_address_keeps_its_models_name():
    config, _ = imported(entry("a", "azure/gpt-4o", api_base="https://x.example.com/openai/deployments/prod"))
    assert config.providers["azure"].deployments == {"prod": "gpt-4o"}


def test_references_that_are_spelt_alike_keep_separate_variables():
    names = ["a/key", "a-key", "SECRET_a_key", "a/key", "GROQ-API-KEY"]
    models = [entry(f"m{i}", "groq/a", api_key=f"os.environ/{name}") for i, name in enumerate(names)]
    written, notes = convert({"model_list": models})

    providers = [alias["targets"][0].partition("/")[0] for alias in written["models"].values()]
    keys = [written["providers"][name]["api_key"] for name in providers]
    variables = ("a_key_", "a_key__", "a_key", "a_key_", "GROQ_API_KEY")
    assert keys == [f"${{SECRET_{name}}}" for name in variables]
    assert "os.environ/a-key: set the variable SECRET_a_key__ to its value" in notes


def test_a_provider_that_is_named_apart_from_its_model_gets_its_address_from_litellms_variable():
    written, _ = convert({"model_list": [entry("a", "my-deployment", custom_llm_provider="azure")]})
    assert written["providers"]["azure"]["base_url"] == "${AZURE_API_BASE}"
