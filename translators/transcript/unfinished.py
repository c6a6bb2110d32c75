"""Make the transcript of a turn that was cut short fit to be continued."""

from translators.items import Anchor, Call, Item, Result, Text

INTERRUPTED = "The turn ended before this call did, so its outcome is unknown."


def interrupted(call_id: str) -> Result:
    return Result(call_id, [Text(INTERRUPTED)], error=True)


def close_calls(items: list[Item]) -> list[Item]:
    """Give each open call a result, and remove what a later turn would chain from."""
    answered = {item.call_id for item in items if isinstance(item, Result)}
    open_calls = [item for item in items if isinstance(item, Call) and item.id not in answered]
    kept = [item for item in items if not isinstance(item, Anchor)]
    return [*kept, *(interrupted(call.id) for call in open_calls)]
