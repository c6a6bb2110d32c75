"""With no provider configured, the gateway serves the simulator's models, and this tool."""

from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from gateway import tool
from gateway.config.load import Setup
from gateway.config.providers import Endpoint
from gateway.config.schema import AliasConfig, ProviderConfig, ToolConfig

WIRES = ("anthropic", "gemini", "openai-chat", "openai-responses")
MODELS = [f"demo/{wire}" for wire in WIRES]


@tool
def current_time() -> str:
    """The current date and time, in UTC."""
    return datetime.now(UTC).isoformat(timespec="seconds")


def with_demo(setup: Setup, origin: str) -> Setup:
    """Each model reaches the simulator at `origin` on another wire."""
    endpoints, models = {}, {}
    for wire, model in zip(WIRES, MODELS, strict=True):
        name, config = f"demo-{wire}", ProviderConfig.model_validate({"wire": wire, "api_key": "simulated"})
        endpoints[name] = Endpoint(name, "demo", wire, origin + ("/v1" if "openai" in wire else ""), config)
        models[model] = AliasConfig(targets=[{f"{name}/demo": 1}], tools=["demo"])
    tools = {"demo": ToolConfig(python=Path(__file__))} | setup.config.tools
    return replace(
        setup, config=setup.config.model_copy(update={"models": models, "tools": tools}), endpoints=endpoints
    )
