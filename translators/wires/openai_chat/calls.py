"""Put streamed tool calls together. Servers omit or reuse indexes and ids, so neither identifies a call."""

from dataclasses import dataclass
from typing import Any

from translators.errors import ProviderFailure
from translators.items import Json, parse_arguments, to_json
from translators.json_text import mended_arguments
from translators.wires.step import OpenCall, Step, as_text


def _custom_of(call: Json) -> Json | None:
    """Some servers write both `custom` and `function`, one of them with empty values."""
    if not (custom := call.get("custom")) or call.get("type") == "function":
        return None
    is_custom = any(custom.values()) and not any((call.get("function") or {}).values())
    return custom if is_custom else None


def function_of(call: Json) -> tuple[Any, str]:
    """A call's name and arguments, or as much of them as this piece holds."""
    if custom := _custom_of(call):
        return custom.get("name"), as_text({"input": custom.get("input") or ""})
    function = call.get("function") or {}
    return function.get("name"), as_text(function.get("arguments"))


@dataclass(slots=True)
class _Call:
    index: int | None
    id: str
    name: str = ""
    early_arguments: str = ""  # These came before the call's name.
    opened: OpenCall | None = None
    # The name came again after the last arguments, as a repeat or as the start of a second call.
    named_again: bool = False
    changes_id: bool = False  # A piece with the same name and a new id has continued it.

    @property
    def arguments(self) -> str:
        return (self.opened.latest if self.opened else self.early_arguments).strip()

    def is_whole(self) -> bool:
        arguments = self.arguments
        return arguments.endswith("}") and parse_arguments(mended_arguments(arguments)) is not None

    def is_repeated_by(self, arguments: str) -> bool:
        """A server that parses the arguments before it repeats them may space them differently."""
        if arguments.strip() == self.arguments:
            return True
        # The texts are compared, since Python takes 1 and true for equal values.
        repeat = parse_arguments(arguments)
        return repeat is not None and to_json(repeat) == to_json(parse_arguments(self.arguments))

    def is_continued_by(self, arguments: str) -> bool:
        """Whether these arguments carry on its unfinished JSON."""
        start = arguments.lstrip()[:1]
        if arguments and start != "{":
            return arguments != "null" or self.arguments not in ("", "null")
        if not (so_far := self.arguments):
            return bool(arguments)
        if self.is_whole():
            return self.changes_id and self.is_repeated_by(arguments)
        # A whole object that has no place in the broken one before it is another call.
        fits = self.changes_id or so_far[-1] in ":[," or so_far.count('"') % 2 == 1
        return fits or arguments.lstrip().startswith(so_far) or not parse_arguments(arguments)


class StreamedCalls:
    """A piece continues the latest call at its index, unless it shows itself to be another call.

    It does so by a name that is not the rest of that call's, by a name and a new id once that call's JSON is
    finished, or by opening a second JSON object.
    """

    def __init__(self, step: Step) -> None:
        self._step = step
        self._calls: list[_Call] = []

    def add(self, piece: Json) -> bool:
        """Add a piece of a call, and return whether it held anything new."""
        index, call_id = piece.get("index"), piece.get("id") or ""
        if custom := _custom_of(piece):
            return self._add_custom(index, call_id, custom)
        name, arguments = function_of(piece)
        call = self._latest(index, call_id)
        if call is None and call_id and not name:  # Some servers count pieces, not calls, in the index.
            call = next((each for each in reversed(self._calls) if each.id == call_id), None)
            call = None if call and call.is_whole() else call
        if call and call.opened and name:
            new_id = bool(call_id) and call_id != call.id
            if longer := self._longer_name(call, name, call_id):
                call.name, name = longer, None
                call.opened.item.name = self._step.tool_name(longer)
            elif self._step.tool_name(name) != call.opened.item.name:
                call = None
            elif new_id and call.is_continued_by(arguments):
                call.changes_id = True
            elif new_id:
                call = None
        if call and arguments.lstrip().startswith("{") and call.is_whole():
            another = name or call.named_again
            if (call_id or not another) and call.is_repeated_by(arguments):
                return False  # Some servers repeat the whole call with the finish reason.
            if call.arguments == "{}" and (call_id or not another):
                call.early_arguments = ""  # The empty object was a placeholder.
                if call.opened:
                    call.opened.set("")
            elif another:
                name, call = call.name, None
            elif arguments.strip() == "{}":
                return False  # This is the zero value of the arguments, on a piece that has none.
        if call is None:
            self._calls.append(call := _Call(index, call_id))
        begins = bool(name) and not call.name
        if begins:
            call.name, call.opened = name, self._step.call(call.id, name, call.early_arguments)
        if call.opened:
            call.opened.add(arguments)
        else:
            call.early_arguments += arguments
        call.named_again = not arguments and not begins and (bool(name) or call.named_again)
        return begins or bool(arguments)

    def _add_custom(self, index: int | None, call_id: str, custom: Json) -> bool:
        call, name = self._latest(index, call_id), custom.get("name")
        if call is None or (name and (name != call.name or call_id not in ("", call.id))):
            call = _Call(index, call_id, name or "", opened=self._step.call(call_id, name))
            self._calls.append(call)
        if call.opened:
            call.opened.add_input(custom.get("input") or "")
        return True

    def _latest(self, index: int | None, call_id: str) -> _Call | None:
        here = [call for call in self._calls if index is None or call.index == index]
        found = [call for call in here if call_id and call.id == call_id] or here
        return found[-1] if found else None

    def _longer_name(self, call: _Call, piece: str, call_id: str) -> str:
        """The call's name with this piece of it, or nothing if the piece is a name of its own."""
        declared, joined = self._step.declared, call.name + piece
        if call.name not in declared and "<|" not in call.name and not call.is_whole():
            for name in (joined, piece):  # A server may send the name so far, as it may the arguments.
                extends = name != call.name and name.startswith(call.name)
                if extends and any(each.startswith(name.partition("<|")[0]) for each in declared):
                    return name
        if piece == call.name or call_id not in ("", call.id) or call.arguments:
            return ""
        if piece.partition("<|")[0] in declared:
            return joined if joined in declared and call.id else ""
        # A server that gave this call an id would have given one to the next.
        unmarked = bool(call.id) and not call_id
        is_rest = unmarked or "<|" in joined or any(each.startswith(joined) for each in declared)
        return joined if is_rest else ""

    def close(self) -> None:
        if any(call.arguments for call in self._calls if not call.name):
            raise ProviderFailure("damaged", "a tool call came without a name")
        changing = {(call.index, call.name) for call in self._calls if call.changes_id}
        for call in self._calls:
            if call.opened and (call.index, call.name) in changing and not call.arguments:
                self._step.withdraw(call.opened)  # It was an empty piece of the call beside it.
