"""For each wire, models whose profiles take different paths through the translators."""

from translators.fit.profiles import Target, profile_for

_NAMES = {
    "anthropic": (
        "anthropic/claude-sonnet-5-6",
        "anthropic/claude-sonnet-4-5",
        "vertex/claude-opus-4-1",
        "other/kimi-k2",
    ),
    "bedrock": (
        "bedrock/global.anthropic.claude-opus-5-6",
        "bedrock/anthropic.claude-sonnet-4-5",
        "bedrock/amazon.nova-pro-v1:0",
        "bedrock/meta.llama4",
        "bedrock/openai.gpt-oss-120b",
        "bedrock/mistral.mistral-large-3",
    ),
    "gemini": ("gemini/gemini-4-argon", "gemini/gemini-2.5-pro", "vertex/gemini-2.0-flash"),
    "openai-chat": (
        "vllm/local-model",
        "openai/gpt-4o",
        "openrouter/anthropic/claude-sonnet-4.5",
        "deepseek/deepseek-reasoner",
        "mistral/mistral-large-latest",
        "groq/qwen3-32b",
        "moonshotai/kimi-k2",
        "minimax/minimax-m2",
    ),
    "openai-responses": ("openai/gpt-6-sol", "openai/gpt-4.1", "other/local-model"),
}


def _target(wire: str, name: str) -> Target:
    preset, _, model = name.partition("/")
    project = "projects/p/locations/global" if preset == "vertex" else ""
    return Target(preset, model, profile_for(model, wire, provider=preset, preset=preset), project)


MODELS = {wire: [_target(wire, name) for name in names] for wire, names in _NAMES.items()}
