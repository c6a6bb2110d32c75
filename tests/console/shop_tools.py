"""The tools of the gateway that the console is tested against."""

import asyncio

from gateway import tool


@tool
async def find_order(order: int = 0, seconds: float = 0) -> str:
    """Look an order up."""
    await asyncio.sleep(seconds)
    return '{"id":12345678901234567890,"9":"a, b: {c}","1":[1.50,{}],"status":"shipped"}'


@tool
async def track_parcel(seconds: float = 0) -> str:
    """Ask the carrier where a parcel is."""
    await asyncio.sleep(seconds)
    return '{"city":"Leeds","due":"Friday"}'


@tool
def echo(text: str) -> str:
    """Say it back."""
    return text


@tool
def check_stock() -> str:
    """Count what is in the warehouse."""
    raise RuntimeError("The warehouse is closed.")


@tool
def refund() -> str:
    """Give the money back."""
    return "Refunded."
