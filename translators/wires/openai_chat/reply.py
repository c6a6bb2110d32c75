from dataclasses import dataclass
from typing import Any

from translators.errors import provider_error
from translators.events import Stop, Usage
from translators.items import Json, Media, parse_arguments, to_json
from translators.step import Step, count, logprobs
from translators.wires.wire import Decoder

_STOPS = dict.fromkeys(
    ("stop", "tool_calls", "function_call", "eos", "eos_token", "end_turn", "stop_sequence", "tool_use"),
    Stop.END,
)
_STOPS |= dict.fromkeys(("length", "max_tokens"), Stop.LENGTH)
_STOPS |= dict.fromkeys(("model_length", "model_context_window_exceeded"), Stop.CONTEXT)
_STOPS |= dict.fromkeys(("content_filter", "sensitive", "refusal"), Stop.FILTER)
_MALFORMED = ("malformed_function_call", "function_call_filter: MALFORMED_FUNCTION_CALL")


@dataclass(slots=True)
class _Call:
    index: int | None
    id: str
    pieces: list[str]

    def is_whole(self) -> bool:
        arguments = "".join(self.pieces)
        return arguments.rstrip().endswith("}") and parse_arguments(arguments) is not None


class ChatDecoder(Decoder):
    """A finish reason or `[DONE]` is the finish signal, since real servers leave out either."""

    def __init__(self, step: Step) -> None:
        super().__init__(step)
        self._calls: list[_Call] = []
        self._details: list[Json] = []
        self._google_signature = ""
        self._last: Json | None = None  # the choice that carried the finish reason
        self._started = False

    def whole(self, body: Json) -> None:
        self._envelope(body)
        choice = body["choices"][0]
        message = choice["message"]
        calls = [{**call, "index": index} for index, call in enumerate(message.get("tool_calls") or ())]
        self._delta({**message, "tool_calls": calls})
        self._choice({**choice, "finish_reason": choice.get("finish_reason") or "stop"})

    def frame(self, frame: Json) -> None:
        self._envelope(frame)
        if (choices := frame.get("choices")) and (choice := choices[0]) != self._last:
            self._started = True
            if delta := choice.get("delta"):
                self._delta(delta)
            self._choice(choice)

    def sentinel(self) -> None:
        if self._started and not self.finished:
            self._choice({"finish_reason": "stop"})
            self.step.raw_stop = None
        self.done = True

    def _envelope(self, frame: Json) -> None:
        if counts := frame.get("usage") or ("x_groq" in frame and (frame["x_groq"] or {}).get("usage")):
            self.step.usage = _usage(counts)
        if frame.get("error") or frame.get("object") == "error":
            raise provider_error(frame)

    def _choice(self, choice: Json) -> None:
        step = self.step
        if choice.get("error"):
            raise provider_error(choice)
        if (given := choice.get("logprobs")) and given.get("content"):
            step.events.append(logprobs(given["content"]))
        if reason := choice.get("finish_reason"):
            self._sign()
            if step.stop in (None, Stop.END):  # a later "stop" does not undo "length"
                step.finish(reason, _STOPS, _MALFORMED)
            self.finished, self._last = True, choice

    def _delta(self, delta: Json) -> None:
        step = self.step
        content = delta.get("content")
        if len(delta) == 1 and isinstance(content, str):
            return step.text(content)
        details = delta.get("reasoning_details") or ()
        thought = delta.get("reasoning_content") or delta.get("reasoning")
        step.think(thought or "".join([each.get("text") or each.get("summary") or "" for each in details]))
        for detail in details:
            self._detail(detail)
        if isinstance(content, list):  # Mistral
            for chunk in content:
                step.text(chunk.get("text"))
                step.think("".join([each.get("text", "") for each in chunk.get("thinking") or ()]))
        else:
            step.text(content)
        step.text(delta.get("refusal"), refusal=True)
        for image in delta.get("images") or ():
            head, _, data = image["image_url"]["url"].partition(";base64,")
            step.media(Media(head.removeprefix("data:"), data) if data else Media("image/png", url=head))
        for note in delta.get("annotations") or ():
            if cited := note.get("url_citation"):
                step.cite(
                    cited.get("url"),
                    cited.get("title"),
                    count(cited, "start_index"),
                    count(cited, "end_index"),
                )
        for holder in (delta, *(delta.get("tool_calls") or ())):
            google = (holder.get("extra_content") or {}).get("google") or {}
            self._google_signature = self._google_signature or google.get("thought_signature", "")
            if holder is not delta:
                self._call(holder)

    def _call(self, piece: Json) -> None:
        """Servers leave out indexes and ids, or reuse them, so neither alone identifies a call."""
        function = piece.get("function") or {}
        index, call_id, name = piece.get("index"), piece.get("id") or "", function.get("name")
        arguments = function.get("arguments")
        arguments = (
            arguments if isinstance(arguments, str) else "" if arguments is None else to_json(arguments)
        )
        here = [call for call in self._calls if index is None or call.index == index]
        call = next((call for call in reversed(here) if not (call_id and name) or call.id == call_id), None)
        if call_id and not name:
            call = next((each for each in here if each.id == call_id), call)
        if call and name and arguments.lstrip().startswith("{") and call.is_whole():
            if call_id and arguments == "".join(call.pieces):
                return  # sent again with the finish
            call = None
        elif call and name and not call_id and not arguments and (index is None or call.is_whole()):
            call = None if index is None or self.step.calls[-1].name != name else call
        if call is None:
            call = _Call(index, call_id, self.step.call(call_id, name))
            self._calls.append(call)
        call.pieces.append(arguments)

    def _detail(self, detail: Json) -> None:
        """OpenRouter streams a block in pieces, and wants it back whole."""
        last = self._details[-1] if self._details else {}
        same = all(last.get(key) == detail.get(key) for key in ("type", "index"))
        if not (last and same) or detail.get("data"):
            self._details.append(dict(detail))
            return
        for key, value in detail.items():
            if value:
                last[key] = (last.get(key) or "") + value if key in ("text", "summary") else value

    def _sign(self) -> None:
        if any(detail.get("signature") or detail.get("data") for detail in self._details):
            self.step.end_thought(to_json(self._details), "details")
        self.step.end_thought(self._google_signature, "google")
        self._details, self._google_signature = [], ""


def _usage(counts: Any) -> Usage:
    prompt, written = count(counts, "prompt_tokens"), count(counts, "completion_tokens")
    # xAI and Google count reasoning only in the total.
    hidden = max(0, count(counts, "total_tokens") - prompt - written)
    details = counts.get("prompt_tokens_details")
    cached = count(counts, "prompt_cache_hit_tokens", "num_cached_tokens", "cached_tokens")
    return Usage(
        input=prompt,
        output=written + hidden,
        cache_read=count(details, "cached_tokens") or cached,
        cache_write=count(details, "cache_write_tokens"),
        reasoning=count(counts.get("completion_tokens_details"), "reasoning_tokens") or hidden,
    )
