"""Decide how much of an unfinished call's arguments a client may be shown."""

import json
import re

from translators.items import Call, free_text, parse_arguments

# This is an escape, half of one, a quote or a control character.
_MARK = re.compile(r'\\.|\\\Z|["\x00-\x1f]')
_CLOSING = "} \t\r\n"
_INPUT_OPENING = re.compile(r'\{\s*"input"\s*:\s*"').match
# This stops at the string's end, and before an escape or a surrogate pair that is not whole.
_CHARACTERS = re.compile(
    r'(?:[^"\\]++|\\["\\/bfnrt]|\\u(?i:d[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(?!d[89a-f])[0-9a-f]{4}))*+'
).match


class PartialArguments:
    """A function's arguments, which are shown as JSON without the brace that would close them."""

    def __init__(self) -> None:
        self._stopped = False  # Whatever has not been shown waits for the end of the step.
        self._taken: list[str] = []
        self._held = ""  # These are the arguments since the last piece that was taken.
        self._in_string = False
        self._half_escape = ""

    def add(self, piece: str) -> str:
        """Returns what can be shown now."""
        if not (self._taken or self._held):
            piece = piece.lstrip()
        self._stopped = self._stopped or self._may_be_revised(piece)
        self._held += piece
        # A call that comes whole has nothing to show early, and holding it leaves its step retryable.
        self._stopped = self._stopped or (not self._taken and parse_arguments(self._held or "{") is not None)
        return "" if self._stopped else self._release()

    def unsent(self, call: Call) -> str | None:
        """The rest of the finished call, or None if it does not begin with what was shown."""
        sent = "".join(self._taken)
        return call.arguments[len(sent) :] if call.arguments.startswith(sent) else None

    def keep_spacing(self, call: Call) -> None:
        """Some servers space the arguments anew at the end. The client must get those that it saw begin."""
        if self.unsent(call) is None:
            streamed = "".join(self._taken) + self._held
            parsed = parse_arguments(streamed)
            if parsed is not None and parsed == parse_arguments(call.arguments):
                call.arguments = streamed.rstrip()

    def _release(self) -> str:
        # What does not end with a brace is not a whole object, so no client can run it.
        shown = self._held.rstrip(_CLOSING)
        return self._take(len(shown)) if shown and (self._taken or shown != "{") else ""

    def _take(self, length: int) -> str:
        self._taken.append(self._held[:length])
        self._held = self._held[length:]
        return self._taken[-1]

    def _may_be_revised(self, piece: str) -> bool:
        """Whether the decoder may mend these arguments, which it can't do to a piece that has left."""
        if not (self._taken or self._held):
            return (bool(piece) and piece[0] != "{") or self._breaks_a_string(piece)
        repeats = piece.startswith("{") and (
            (piece.startswith(self._taken[0]) and piece.startswith("".join(self._taken) + self._held))
            if self._taken
            else (piece.startswith(self._held) or self._held.rstrip() == "{}")
        )
        return repeats or self._breaks_a_string(piece)

    def _breaks_a_string(self, piece: str) -> bool:
        """Each piece is read only once, since a long call has tens of thousands."""
        text, self._half_escape = self._half_escape + piece, ""
        for mark in _MARK.findall(text):
            if mark == '"':
                self._in_string = not self._in_string
            elif mark == "\\":
                self._half_escape = mark
            elif len(mark) == 1 and self._in_string:
                return True
        return False


class PartialInput(PartialArguments):
    """A custom tool's arguments, which are shown as the free text in their one string."""

    def __init__(self) -> None:
        super().__init__()
        self._shown: list[str] = []

    def unsent(self, call: Call) -> str | None:
        text, sent = free_text(call.arguments), "".join(self._shown)
        return text[len(sent) :] if text.startswith(sent) else None

    def _release(self) -> str:
        start = 0
        if not self._taken:
            if not (opening := _INPUT_OPENING(self._held)):
                self._stopped = self._held.count('"') > 2  # The model has begun with another argument.
                return ""
            start = opening.end()
        characters = _CHARACTERS(self._held, start)
        if not (characters and characters[0]):
            return ""
        self._take(characters.end())
        self._shown.append(json.loads(f'"{characters[0]}"', strict=False))
        return self._shown[-1]

    def _breaks_a_string(self, piece: str) -> bool:
        """A raw line break is the same text once it has been mended."""
        return False
