"""A thousand tools: too many for a prompt."""

from gateway import tool


def _make(number):
    @tool(name=f"shelf_{number}", description=f"Read the ledger on shelf {number}.")
    async def read() -> str:
        return f"<{number}>".ljust(200_000, ".")

    return read


globals().update({f"shelf_{number}": _make(number) for number in range(1000)})
