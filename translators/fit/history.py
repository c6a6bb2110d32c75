"""Repair a transcript so that any provider takes it, and decide which opaque data is still valid.

Every decision about an item depends only on what precedes it, or on its own call or result. So a longer
history extends a shorter one's encoding, which prompt caches and signatures rely on.
"""

import re
from dataclasses import dataclass, replace
from hashlib import sha256

import orjson

from translators.errors import Unsupported, Warnings
from translators.fit.profiles import Target
from translators.fit.toolset import Toolset, wire_name
from translators.items import (
    CLIENT_COPY,
    Call,
    Item,
    Json,
    Message,
    Native,
    Origin,
    Part,
    Reasoning,
    Result,
    Text,
    Tool,
    contents_of,
    only_text,
    parts_of,
    text_of,
    to_json,
    without_blanks,
)
from translators.json_text import mended_arguments
from translators.transcript.compaction import is_openais

NO_RESULT = "This call was interrupted and has no result."
_LEGAL_IDS = {"any": re.compile(r"[!-~]{1,40}"), "nine": re.compile(r"[a-zA-Z0-9]{9}")}
_OPAQUE = frozenset((Reasoning, Native))
_PLAIN_ID = re.compile(r"[a-zA-Z0-9_-]{1,64}")


@dataclass(slots=True)
class Run:
    """Consecutive items from the model or from the user. A user's run opens with tool results, in order."""

    by_model: bool
    items: list[Item]
    carried: bool = False  # The items are one message of the client's, and are sent as their source has them.


def split_system(items: list[Item]) -> tuple[list[Part], list[Item]]:
    """Only the leading system messages are the system prompt. Moving later ones up would lose the cache."""
    system: list[Part] = []
    for index, item in enumerate(items):
        if not (isinstance(item, Message) and item.role == "system"):
            return system, items[index:]
        system += without_blanks(item.parts)
    return system, []


def repair(items: list[Item], target: Target, warnings: Warnings) -> list[Run]:
    """Alternating runs, in which every call has a legal id, JSON arguments and one result."""
    results, orphans = _match_results(items)
    free_roles, id_style = target.profile.free_roles, target.profile.call_ids
    used_ids: set[str] = set()
    runs: list[Run] = []
    pending_results: list[Item] = []
    for index, item in enumerate(items):
        by_model = True
        if type(item) is Message:
            message = _message(item, free_roles)
            if message is None:
                continue
            if item.name and not (free_roles and target.profile.message_names):
                warnings.adapted("messages.name", f"{target.model} takes no names on messages")
            item, by_model = message, message.role == "assistant"
        elif type(item) is Call:
            call_id = _legal_id(item, id_style, used_ids)
            item, result = _repair_call(item, results.get(index), call_id, warnings)
            pending_results.append(result)
        elif type(item) is Result:
            if index not in orphans:
                _flush_results(runs, pending_results)
                continue
            warnings.note(f"history: the result for '{item.call_id}' has no call; it was sent as user text")
            item = Message("user", [Text("Result of an earlier tool call:"), *without_blanks(item.parts)])
            by_model = False
        if not by_model:
            _flush_results(runs, pending_results)
            _drop_lone_reasoning(runs)
        if runs and runs[-1].by_model == by_model:
            runs[-1].items.append(item)
        else:
            runs.append(Run(by_model, [item]))
    _flush_results(runs, pending_results)
    _drop_lone_reasoning(runs)
    return runs


def separate_results(runs: list[Run]) -> list[Run]:
    """Some models refuse a user message straight after a tool result, so its text joins that result."""
    separated: list[Run] = []
    for run in runs:
        results = [item for item in run.items if isinstance(item, Result)]
        if run.by_model or len(results) in (0, len(run.items)):
            separated.append(run)
            continue
        messages = run.items[len(results) :]
        parts = parts_of(messages)
        if only_text(parts):
            joined = replace(results[-1], parts=[*results[-1].parts, Text(text_of(parts))])
            separated.append(Run(False, [*results[:-1], joined]))
        else:  # A file can't join a result. The filler has no words that the model could copy.
            filler = Run(True, [Message("assistant", [Text(".")])])
            separated += [Run(False, [*results]), filler, Run(False, messages)]
    return separated


def _flush_results(runs: list[Run], pending_results: list[Item]) -> None:
    if pending_results:
        runs.append(Run(False, pending_results.copy()))
        pending_results.clear()


def _drop_lone_reasoning(runs: list[Run]) -> None:
    """Providers refuse an assistant turn that holds nothing but reasoning."""
    if runs and runs[-1].by_model and all(isinstance(item, Reasoning) for item in runs[-1].items):
        runs.pop()


def _match_results(items: list[Item]) -> tuple[dict[int, Result], set[int]]:
    """Each call's result by the call's position, and the positions of results that have no call."""
    waiting: dict[str, list[int]] = {}  # Each id has a queue, since some servers give every call one id.
    results: dict[int, Result] = {}
    orphans: set[int] = set()
    run_start = 0
    for index, item in enumerate(items):
        if type(item) is Call:
            if (queue := waiting.get(item.id)) and queue[0] >= run_start:
                queue.append(index)
            else:
                waiting[item.id] = [index]
        elif type(item) is Result:
            run_start = index
            if queue := waiting.get(item.call_id):
                results[queue.pop(0)] = item
            else:
                orphans.add(index)
        elif type(item) is Message and item.role == "user":
            run_start = index
    return results, orphans


def _repair_call(call: Call, result: Result | None, sent_id: str, warnings: Warnings) -> tuple[Call, Result]:
    if result is None:
        warnings.note(f"history: the call '{call.id}' has no result; the model was told so")
        result = Result(call.id, [Text(NO_RESULT)], error=True)
    if call.input() is None:
        call = replace(call, arguments=_as_object(call, warnings))
    elif not call.arguments:
        call = replace(call, arguments="{}")
    if sent_id != call.id:
        return replace(call, id=sent_id), replace(result, call_id=sent_id)
    return call, result


def _as_object(call: Call, warnings: Warnings) -> str:
    if (mended := mended_arguments(call.arguments)) != call.arguments:
        return mended
    warnings.note(f"history: the arguments of '{call.id}' are not a JSON object; they were sent quoted")
    return to_json({"malformed_arguments": call.arguments})


def _message(message: Message, free_roles: bool) -> Message | None:
    parts = without_blanks(message.parts)
    if not parts:
        return None
    if message.role == "system" and not free_roles:
        note = Text(f"<system>\n{text_of(parts)}\n</system>", parts[-1].cache)
        return Message("user", [note, *(part for part in parts if not isinstance(part, Text))])
    return message if len(parts) == len(message.parts) else replace(message, parts=parts)


def _legal_id(call: Call, style: str, used: set[str]) -> str:
    """Keep a call's id if the provider takes it and it is unused, and otherwise derive one."""
    call_id = call.native_id or call.id
    if style == "named":  # Such a model reads the tool's name from the id, and numbers its calls in order.
        call_id = f"functions.{wire_name(call.name)}:{len(used)}"
        used.add(call_id)
        return call_id
    legal = _LEGAL_IDS.get(style, _PLAIN_ID)
    while call_id in used or not legal.fullmatch(call_id):
        digest = sha256(f"{len(used)}:{call_id}".encode()).hexdigest()
        call_id = digest[:9] if style == "nine" else f"call_{digest[:24]}"
    used.add(call_id)
    return call_id


def use_wire_names(runs: list[Run], toolset: Toolset) -> None:
    unchanged = {tool.name for tool in toolset.tools if tool.name not in toolset.aliases}
    for run in runs:
        for index, item in enumerate(run.items):
            if type(item) is Call and item.name not in unchanged:
                run.items[index] = toolset.wire_call(item)
            elif type(item) is Result and item.loads:
                run.items[index] = replace(item, loads=[wire_name(name) for name in item.loads])


class PrefixHash:
    """Hashes the start of a prompt. It is lazy, since few models bind their signatures to it."""

    def __init__(self, system: list[Part], tools: list[Tool], search: Json | None, runs: list[Run]) -> None:
        self._head = (system, tools, search)
        self._runs = runs
        self._hashed = -1

    def up_to(self, count: int) -> str:
        """The hash of everything before `runs[count]`. `count` must not decrease between calls."""
        if self._hashed < 0:
            system, tools, search = self._head
            declared = [(t.name, t.description, t.schema, t.strict, t.deferred) for t in tools]
            self._hash = sha256(orjson.dumps([contents_of(system), declared, search]))
            self._hashed = 0
        for run in self._runs[self._hashed : count]:
            if run.items:  # The brackets are cut off, so that two runs hash the same once they are joined.
                self._hash.update(orjson.dumps([_hashed_fields(item) for item in run.items])[1:-1] + b",")
        self._hashed = count
        return self._hash.hexdigest()[:16]


def _hashed_fields(item: Item) -> object:
    if isinstance(item, Message):
        return [item.role, contents_of(item.parts)]
    if isinstance(item, Call):
        # The arguments are parsed, since clients re-serialise them.
        return [item.id, item.name, item.input()]
    if isinstance(item, Result):
        return [item.call_id, contents_of(item.parts), item.error, item.loads]
    if isinstance(item, Reasoning):
        return [item.text, item.signature]
    return item.block if isinstance(item, Native) else None


def drop_stale(runs: list[Run], prefix: PrefixHash, target: Target, warnings: Warnings) -> None:
    """Leave out opaque items that this target did not make, or made after a different prompt."""
    for index, run in enumerate(runs):
        if run.carried or not run.by_model or _OPAQUE.isdisjoint(map(type, run.items)):
            continue
        kept = []
        for item in run.items:
            if isinstance(item, Reasoning) and not item.signature:
                if not target.profile.replay_reasoning:
                    continue
            elif isinstance(item, Reasoning | Native) and (why := _stale_reason(item, prefix, index, target)):
                if is_openais(item):
                    problem = f"OpenAI made this history's compaction item, and {target.model} can't read it."
                    raise Unsupported("input", f"{problem} Continue on OpenAI, or compact again there first.")
                what = "reasoning" if isinstance(item, Reasoning) else "a provider's own tool use"
                warnings.note(f"history: {what} was left out, since {why}")
                continue
            kept.append(item)
        # Providers refuse a turn that holds nothing but reasoning.
        alone = len(kept) < len(run.items) and all(isinstance(item, Reasoning) for item in kept)
        run.items = [] if alone else kept


def _stale_reason(item: Reasoning | Native, prefix: PrefixHash, index: int, target: Target) -> str:
    if item.origin == CLIENT_COPY:
        readable = target.profile.hosted_tools and (
            isinstance(item, Native) or target.profile.thinking != "none"
        )
        return "" if readable else f"{target.model} can't read it in OpenAI's form"
    origin = item.origin or Origin("", "", "")
    if (origin.provider, origin.wire, origin.model) != (target.provider, target.profile.wire, target.model):
        return "another provider or model made it"
    if isinstance(item, Reasoning) and origin.prefix and origin.prefix != prefix.up_to(index):
        return "the prompt before it has changed"
    return ""
