"""What the client tests share."""

from pathlib import Path

from gateway.simulator.wires.gemini import DUMMIES

HERE = Path(__file__).parent
KEY = "dummy-key"
WIRES = ("anthropic", "gemini")
CODEX_MODELS = ("smart", "gpt-5.5", "gpt-6.2-sol")  # each gets another set of tools


def real_signatures(seen):
    """The simulator has verified every signature in a request that it took, placeholders aside."""
    return len(set(seen.signatures) - DUMMIES)
