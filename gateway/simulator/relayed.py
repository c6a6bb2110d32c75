"""OpenAI's audio, image, moderation and completion routes, after the types in its SDK.

A scripted `Reply` gives the transcript, the completion, or the bytes of the sound or picture.
"""

import base64
import re
from collections.abc import Iterator
from email.parser import BytesHeaderParser

from .framing import Frame, dump, sse
from .rules import need, one_of, only, words
from .script import Json, Reply, Seen, Text

_TRANSLATION = "file prompt response_format temperature"
_IMAGE = """background complexity frame_count frame_duration_ms moderation n output_compression output_format
partial_images prompt quality response_format safety_identifier size stream svg user"""
# Each route has a field that it requires, and all those that it takes besides `model`.
ROUTES = {
    "audio/transcriptions": (
        "file",
        f"""{_TRANSLATION} chunking_strategy include keywords known_speaker_names known_speaker_references
        language languages stream timestamp_granularities""",
    ),
    "audio/translations": ("file", _TRANSLATION),
    "audio/speech": ("voice", "input instructions response_format speed stream_format voice"),
    "images/generations": ("prompt", f"{_IMAGE} style"),
    "images/edits": (
        "prompt",
        f"{_IMAGE} encrypted_edit_state image images input_fidelity markup mask previous_request_id store",
    ),
    "moderations": ("input", "input"),
    "completions": (
        "prompt",
        """best_of echo frequency_penalty logit_bias logprobs max_tokens n presence_penalty prompt seed stop
        stream stream_options suffix temperature top_p user""",
    ),
}
SECONDS = 90  # Every recording is this long.
_EVENTS = "text/event-stream"


def read_form(seen: Seen) -> Json:
    """A file is read as its name, content type and bytes. A name that ends with `[]` gives a list."""
    boundary = re.search(r"boundary=(\S+)", seen.headers["content-type"])
    assert boundary
    _, *parts, end = (b"\r\n" + seen.raw).split(b"\r\n--" + boundary[1].encode())
    need(end.startswith(b"--"), "Could not parse multipart form")
    form: Json = {}
    for part in parts:
        head, _, content = part[2:].partition(b"\r\n\r\n")
        headers = BytesHeaderParser().parsebytes(head)
        name, filename = str(headers.get_param("name", header="content-disposition")), headers.get_filename()
        value = (filename, headers["content-type"], content) if filename else content.decode()
        form[name] = [*form.get(name, []), value] if name.endswith("[]") else value
    return form


def check(seen: Seen) -> None:
    required, taken = ROUTES[seen.action]
    only({name.partition("[")[0]: None for name in seen.body}, words(f"model {taken}"))
    need(required in seen.body, f"Missing required parameter: '{required}'.", param=required)
    if required == "file":
        formats = ("json", "text", "srt", "vtt", "verbose_json", "diarized_json")
        one_of(seen.body.get("response_format", "json"), formats, "response_format")
        need(isinstance(seen.body["file"], tuple), "Expected a file.", param="file")
    if "/deployments/" in seen.path:
        need("api-version=" in seen.query, "Resource not found")


def answer(reply: Reply, seen: Seen) -> tuple[str, list[Frame]]:
    """The content type and the pieces of the body."""
    text = "".join(block.text for block in reply.blocks if isinstance(block, Text))
    body, wanted = seen.body, seen.body.get("response_format")
    if body.get("stream") in (True, "true") or body.get("stream_format") == "sse":
        return _EVENTS, list(_events(reply, seen, text))
    if seen.action == "audio/speech":
        return "audio/mpeg", [*(Frame(piece.encode(), "content") for piece in reply.deltas(text)), _END]
    if wanted in ("text", "srt", "vtt"):
        return "text/plain; charset=utf-8", [Frame(f"{text}\n".encode(), "content"), _END]
    return "application/json", [Frame(dump(_whole(reply, seen, text)), "content"), _END]


_END = Frame(b"", "ending")


def _whole(reply: Reply, seen: Seen, text: str) -> Json:
    if seen.action == "moderations":
        result = {"flagged": bool(text), "categories": {text: True} if text else {}, "category_scores": {}}
        return {"id": "modr-1", "model": seen.model, "results": [result]}
    if seen.action == "completions":
        return _completion(seen, text, "stop") | _usage(reply, seen)
    if seen.action.startswith("images"):
        images = [{"b64_json": _base64(text)}] * int(seen.body.get("n", 1))
        return {"created": 1, "data": images} | _usage(reply, seen)
    whole: Json = {"text": text}
    if seen.body.get("response_format") == "verbose_json":
        whole |= {"duration": SECONDS, "language": "english", "segments": [{"id": 0, "text": text}]}
    return whole | (_usage(reply, seen) if seen.action == "audio/transcriptions" else {})


def _events(reply: Reply, seen: Seen, text: str) -> Iterator[Frame]:
    usage, pieces = _usage(reply, seen), reply.deltas(text)
    if seen.action == "completions":
        yield from (Frame(sse(_completion(seen, piece, None)), "content") for piece in pieces)
        yield Frame(sse(_completion(seen, "", "stop")), "ending")
        if usage and seen.body.get("stream_options", {}).get("include_usage"):
            yield Frame(sse(_completion(seen, "", None) | {"choices": []} | usage))
    elif seen.action.startswith("images"):
        kind = "image_edit" if seen.action == "images/edits" else "image_generation"
        first, last = f"{kind}.partial_image", f"{kind}.completed"
        yield Frame(sse({"type": first, "b64_json": _base64(text[:1])}, first), "content")
        yield Frame(sse({"type": last, "b64_json": _base64(text)} | usage, last), "ending")
        return
    elif seen.action == "audio/speech":
        yield from (
            Frame(sse({"type": "speech.audio.delta", "audio": _base64(p)}), "content") for p in pieces
        )
        yield Frame(sse({"type": "speech.audio.done"} | usage), "ending")
    else:
        yield from (Frame(sse({"type": "transcript.text.delta", "delta": p}), "content") for p in pieces)
        yield Frame(sse({"type": "transcript.text.done", "text": text} | usage), "ending")
    yield Frame(b"data: [DONE]\n\n")


def _completion(seen: Seen, text: str, finish: str | None) -> Json:
    choice = {"index": 0, "text": text, "finish_reason": finish, "logprobs": None}
    return {
        "id": "cmpl-1",
        "object": "text_completion",
        "created": 1,
        "model": seen.model,
        "choices": [choice],
    }


def _usage(reply: Reply, seen: Seen) -> Json:
    if (usage := reply.usage) is None:
        return {}
    total = {"total_tokens": usage.input + usage.output}
    if seen.action == "completions":
        return {"usage": {"prompt_tokens": usage.input, "completion_tokens": usage.output} | total}
    if seen.model.startswith("whisper"):
        return {"usage": {"type": "duration", "seconds": SECONDS}}
    counts: Json = {"input_tokens": usage.input, "output_tokens": usage.output} | total
    if seen.action == "audio/transcriptions":
        counts |= {"type": "tokens", "input_token_details": {"audio_tokens": usage.input, "text_tokens": 0}}
    elif seen.action.startswith("images"):
        seen_tokens = usage.input // 2 if seen.action == "images/edits" else 0
        counts["input_tokens_details"] = {
            "image_tokens": seen_tokens,
            "text_tokens": usage.input - seen_tokens,
        }
    return {"usage": counts}


def _base64(text: str) -> str:
    return base64.b64encode(text.encode()).decode()
