"""Prompt-cache markers: keep the client's, add rolling ones, and stay within the provider's four."""

from dataclasses import replace
from typing import Any

from translators.errors import Warnings
from translators.fit.history import Run
from translators.fit.profiles import Profile, Target
from translators.items import Call, Json, Message, Part, Result, Tool

LIMIT = 4
_Position = tuple[list[Any], int]  # A list, and an index in it.


def place_markers(
    tools: list[Tool],
    system: list[Part],
    runs: list[Run],
    request_marker: Json | None,
    target: Target,
    warnings: Warnings,
) -> None:
    """Rewrite the three lists in place. A `request_marker` belongs at the end of the prompt."""
    profile = target.profile
    marked = _marked(tools, system, runs)
    # A write costs extra, so a prompt is marked only if it is likely to come back longer.
    rolling = profile.caching == "rolling" and (len(runs) > 1 or any(tool.server for tool in tools))
    if not (marked or rolling or request_marker):
        return
    kept = [(items, i) for items, i in marked if _takes_marker(items[i], profile)]
    if len(kept) < len(marked) or (request_marker and profile.caching == "none"):
        warnings.adapted("cache_control", f"{target.model} takes no cache marker there")
    if len(kept) > LIMIT:
        warnings.adapted("cache_control", f"only {LIMIT} markers are allowed", "the earliest were dropped")
        kept = kept[-LIMIT:]
    for items, i in marked:
        if not any(items is others and i == j for others, j in kept):
            items[i] = replace(items[i], cache=None)

    if not (rolling or (request_marker and profile.caching != "none")):
        return
    positions = [_end(run) for run in runs[-3:] if not run.by_model][::-1]
    if kept:
        # The client's markers may last an hour, and a shorter-lived one must not come before them.
        positions = positions[:1] if not runs[-1].by_model else []
    elif rolling and system:
        positions.append((system, len(system) - 1))
    elif rolling and (loaded := [i for i, tool in enumerate(tools) if not tool.deferred]):
        positions.append((tools, loaded[-1]))
    positions = [(items, i) for items, i in positions if _takes_marker(items[i], profile)]
    positions = positions[: LIMIT - len(kept) if rolling else min(1, LIMIT - len(kept))]
    marker = request_marker or {"type": "ephemeral"}
    if request_marker and not positions:
        warnings.adapted("cache_control", f"{target.model} takes no further cache marker here")
    elif _is_one_hour(marker) and not all(_is_one_hour(items[i].cache) for items, i in kept):
        warnings.adapted("cache_control", "a 1h marker can't follow a 5m one", "5m was sent")
        marker = {"type": "ephemeral"}
    for items, i in positions:
        if not items[i].cache:
            items[i] = replace(items[i], cache=marker)


def _is_one_hour(marker: Json) -> bool:
    return marker.get("ttl") == "1h"


def _takes_marker(holder: object, profile: Profile) -> bool:
    if profile.caching == "none" or (isinstance(holder, Tool) and holder.deferred):
        return False
    if isinstance(holder, Call) and not profile.cache_calls:
        return False
    return profile.cache_tools or not isinstance(holder, Tool | Call | Result)


def _marked(tools: list[Tool], system: list[Part], runs: list[Run]) -> list[_Position]:
    """Where the client put markers, in prompt order, in lists that are safe to change."""
    positions: list[_Position] = [(tools, i) for i, tool in enumerate(tools) if tool.cache]
    positions += [(system, i) for i, part in enumerate(system) if part.cache]
    for run in runs:
        for index, item in enumerate(run.items):
            if type(item) is Message:
                for part in item.parts:
                    if part.cache:
                        parts = _copy_parts(run, index, item)
                        positions += [(parts, i) for i, each in enumerate(parts) if each.cache]
                        break
            elif (type(item) is Call or type(item) is Result) and item.cache:
                positions.append((run.items, index))
    return positions


def _end(run: Run) -> _Position:
    index = len(run.items) - 1
    last = run.items[index]
    if isinstance(last, Message):
        return _copy_parts(run, index, last), len(last.parts) - 1
    return run.items, index


def _copy_parts(run: Run, index: int, message: Message) -> list[Part]:
    parts = message.parts.copy()
    run.items[index] = Message(message.role, parts, message.name, message.phase)
    return parts
