"""What a relayed request uses: an estimate before it is sent, and then what its reply says."""

from dataclasses import dataclass
from typing import Any

from translators.events import Usage
from translators.items import Json
from translators.wires.step import count

# These rough figures serve only to reserve, and to charge a budget for a reply that gave no usage.
_BYTES_A_SECOND = 16_000
_CHARACTERS_A_SECOND = 15
_AUDIO_TOKENS_A_SECOND = 20
_IMAGE_TOKENS = 4096
_COMPLETION_TOKENS = 4096
_MAX_SECONDS = 10**7
_MAX_COPIES = 128


@dataclass(slots=True)
class MediaUsage(Usage):
    """A quantity that nobody has reported is None. The token counts here are parts of the base's."""

    has_tokens: bool = True
    input_audio: int = 0
    input_image: int = 0
    output_image: int = 0
    seconds: float | None = None
    characters: int | None = None
    images: int | None = None


def estimate_transcript(body: Json, upload: int) -> MediaUsage:
    seconds = upload / _BYTES_A_SECOND
    heard = int(seconds * _AUDIO_TOKENS_A_SECOND) + 1
    return MediaUsage(heard, int(seconds * _CHARACTERS_A_SECOND / 4), input_audio=heard, seconds=seconds)


def estimate_speech(body: Json, upload: int) -> MediaUsage:
    characters = len(body["input"])
    seconds = characters / _CHARACTERS_A_SECOND
    spoken = int(seconds * _AUDIO_TOKENS_A_SECOND)
    return MediaUsage(_tokens(body["input"]), spoken, seconds=seconds, characters=characters)


def estimate_images(body: Json, upload: int) -> MediaUsage:
    images, seen = _copies(body, "n"), _IMAGE_TOKENS if upload or body.get("images") else 0
    drawn = images * _IMAGE_TOKENS
    return MediaUsage(
        _tokens(body["prompt"]) + seen, drawn, input_image=seen, output_image=drawn, images=images
    )


def estimate_moderation(body: Json, upload: int) -> MediaUsage:
    return MediaUsage(_tokens(body["input"]))


def estimate_completion(body: Json, upload: int) -> MediaUsage:
    prompt = body.get("prompt")
    prompts = len(prompt) if isinstance(prompt, list) and prompt and not isinstance(prompt[0], int) else 1
    each = min(count(body, "max_tokens") or _COMPLETION_TOKENS, _COMPLETION_TOKENS)
    return MediaUsage(_tokens(prompt), each * prompts * max(_copies(body, "n"), _copies(body, "best_of")))


def read_usage(reply: Json, usage: MediaUsage) -> None:
    """Copy into `usage` whatever a reply, or one event of it, reports."""
    counts = reply["usage"] if isinstance(reply.get("usage"), dict) else {}
    for seconds in (counts.get("seconds"), counts.get("prompt_audio_seconds"), reply.get("duration")):
        if isinstance(seconds, int | float) and 0 <= seconds < _MAX_SECONDS:
            usage.seconds = seconds
            break
    if isinstance(reply.get("data"), list):
        usage.images = len(reply["data"])
    elif str(reply.get("type")).endswith(".completed"):
        usage.images = (usage.images or 0) + 1
    tokens = (
        count(counts, "input_tokens", "prompt_tokens"),
        count(counts, "output_tokens", "completion_tokens"),
    )
    if not any(tokens):
        return
    usage.input, usage.output = tokens
    usage.has_tokens = not reply.get("svg_usage")  # A second model did part of the work, at its own price.
    parts = counts.get("input_token_details") or counts.get("input_tokens_details")
    usage.input_audio, usage.input_image = count(parts, "audio_tokens"), count(parts, "image_tokens")
    usage.cache_read = min(count(counts.get("prompt_tokens_details"), "cached_tokens"), usage.input)
    if usage.images:
        usage.output_image = count(counts.get("output_tokens_details"), "image_tokens") or usage.output


def _tokens(given: Any) -> int:
    """Of a text, of token ids, of a moderation's parts, or of a list of any of those."""
    if isinstance(given, list):
        return sum(map(_tokens, given))
    if isinstance(given, dict):
        return _tokens(given.get("text"))
    return len(given) // 4 + 1 if isinstance(given, str) else 1


def _copies(body: Json, name: str) -> int:
    given = str(body.get(name))  # In a form, a number is text.
    return max(1, min(int(given), _MAX_COPIES)) if given.isdecimal() and len(given) < 10 else 1
