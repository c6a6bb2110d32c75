"""The server tools of these tests."""

import asyncio

from gateway import tool


@tool
async def lookup(q: str) -> str:
    """Look something up."""
    return f"found {q}"


@tool
async def hang() -> str:
    """Never returns."""
    await asyncio.Event().wait()
    return ""
