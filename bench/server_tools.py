"""The tool that Turngate runs in the tool turn. It does no work, so what is measured is the engine."""

from bench.loads import PAGE
from gateway import tool


@tool
async def look_up(page: int) -> str:
    """Read one page of the manual."""
    return PAGE
