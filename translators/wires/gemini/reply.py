import re
from typing import Any

from translators.errors import provider_error
from translators.events import Hosted, Logprobs, Stop, Usage
from translators.items import Json, Media, to_json
from translators.step import Step, count, logprob
from translators.wires.wire import Decoder

_FILTERS = """SAFETY RECITATION LANGUAGE BLOCKLIST PROHIBITED_CONTENT SPII MODEL_ARMOR ESCALATION
    PUP_LIMITED_DISABLED IMAGE_SAFETY IMAGE_PROHIBITED_CONTENT IMAGE_RECITATION"""
_STOPS = {"STOP": Stop.END, "MAX_TOKENS": Stop.LENGTH, "CONTINUATION": Stop.PAUSE}
_STOPS |= dict.fromkeys(_FILTERS.split(), Stop.FILTER)
_MALFORMED = ("MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL", "MALFORMED_RESPONSE")
_PATH_STEP = re.compile(r"\[(\d+)\]|\[['\"](.*?)['\"]\]|\.([^.\[]+)")


class GeminiDecoder(Decoder):
    """A stream is a series of whole responses, so both are read alike."""

    def __init__(self, step: Step) -> None:
        super().__init__(step)
        self._calls: list[tuple[Json, list[str]]] = []  # arguments may still be arriving
        self._text: list[str] = []
        self._grounding: Json = {}
        self._closing_signature = ""  # held until the text has its citations

    def whole(self, body: Json) -> None:
        self.frame(body)
        if not self.finished:
            body["candidates"][0]["content"]  # anything without this is not the wire
            self._finish("STOP", {})

    def frame(self, frame: Json) -> None:
        if isinstance(frame, list) or "error" in frame:
            raise provider_error(frame)
        self._usage(frame.get("usageMetadata"))
        if self.finished:
            return
        if candidates := frame.get("candidates"):
            candidate = candidates[0]
            for part in (candidate.get("content") or {}).get("parts") or ():
                self._part(part)
            if "logprobsResult" in candidate:
                self._logprobs(candidate["logprobsResult"])
            if grounding := candidate.get("groundingMetadata"):
                self._grounding = grounding
            if reason := candidate.get("finishReason"):
                self._finish(reason, candidate)
        elif reason := (frame.get("promptFeedback") or {}).get("blockReason"):
            self.step.finish(reason, {reason: Stop.FILTER})
            self.finished = True

    def _part(self, part: Json) -> None:
        step, signature = self.step, part.get("thoughtSignature")
        if "functionCall" in part:
            self._call(part["functionCall"], signature)
        elif part.get("thought") and "inlineData" not in part:
            step.think(part.get("text"))
            if signature:
                step.end_thought(signature, "thought")
        elif text := part.get("text"):
            if signature:
                step.end_thought(signature, "next")
            step.text(text)
            self._text.append(text)
        elif (blob := part.get("inlineData")) and not part.get("thought"):
            step.end_thought(signature, "next")
            step.media(Media(blob["mimeType"], blob["data"]))
        elif part.keys() - {"text", "thoughtSignature"}:
            step.native(part)
        elif signature:
            self._closing_signature = signature

    def _call(self, call: Json, signature: str | None) -> None:
        if call.get("name"):
            self.step.end_thought(signature, f"call:{len(self._calls)}")
            self._calls.append((call.get("args") or {}, self.step.call(call.get("id"), call["name"])))
        for piece in call.get("partialArgs") or ():  # Vertex can stream arguments, by JSON path
            _set(self._calls[-1][0], piece)

    def _finish(self, reason: str, candidate: Json) -> None:
        step = self.step
        step.finish(reason, _STOPS, _MALFORMED, candidate.get("finishMessage"))
        for arguments, pieces in self._calls:
            pieces.append(arguments if isinstance(arguments, str) else to_json(arguments))
        queries = self._grounding.get("webSearchQueries")
        self._cite()
        if queries:
            step.events.append(Hosted.search(queries))
        step.end_thought(self._closing_signature, "empty")
        if step.stop is Stop.PAUSE:
            step.native({"continuationToken": candidate["continuationToken"]})
        self.finished = True

    def _cite(self) -> None:
        step, grounding = self.step, self._grounding
        if not grounding:
            return
        text = "".join(self._text).encode()
        chunks = grounding.get("groundingChunks") or []
        for support in grounding.get("groundingSupports") or ():
            segment = support.get("segment") or {}
            # Gemini's offsets count bytes.
            start, end = (
                len(text[: segment.get(key, 0)].decode(errors="ignore")) for key in ("startIndex", "endIndex")
            )
            for index in support.get("groundingChunkIndices") or ():
                source = chunks[index].get("web", {}) if index < len(chunks) else {}
                step.cite(source.get("uri"), source.get("title"), start, end)

    def _logprobs(self, result: Json) -> None:
        def entry(each: Json) -> Json:
            return logprob(each.get("token", ""), each.get("logProbability", 0.0))

        tops = result.get("topCandidates") or []
        entries = []
        for index, chosen in enumerate(result.get("chosenCandidates") or ()):
            top = tops[index].get("candidates", ()) if index < len(tops) else ()
            entries.append({**entry(chosen), "top_logprobs": [entry(each) for each in top]})
        self.step.events.append(Logprobs(entries))

    def _usage(self, counts: Json | None) -> None:
        if prompt := count(counts, "promptTokenCount"):
            thoughts = count(counts, "thoughtsTokenCount")
            self.step.usage = Usage(
                input=prompt + count(counts, "toolUsePromptTokenCount"),
                output=count(counts, "candidatesTokenCount") + thoughts,
                cache_read=count(counts, "cachedContentTokenCount"),
                reasoning=thoughts,
            )


def _set(root: Json, piece: Json) -> None:
    path: list[Any] = [
        int(i) if i else quoted or name for i, quoted, name in _PATH_STEP.findall(piece["jsonPath"])
    ]
    node: Any = root
    for key, following in zip(path, [*path[1:], None], strict=True):
        if isinstance(key, int) and key == len(node):
            node.append(None)
        held = node[key] if isinstance(key, int) else node.get(key)
        if following is not None:
            node[key] = held if held is not None else [] if isinstance(following, int) else {}
            node = node[key]
        elif "stringValue" in piece:
            node[key] = (held or "") + piece["stringValue"]
        else:
            node[key] = piece.get("numberValue", piece.get("boolValue"))
