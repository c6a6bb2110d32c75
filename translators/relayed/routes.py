"""What differs between the relayed routes."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from translators.items import Json
from translators.relayed import usage
from translators.relayed.usage import MediaUsage


@dataclass(frozen=True, slots=True, kw_only=True)
class RelayedRoute:
    path: str
    kind: str  # This is the `surface` of its records.
    answer: str  # A JSON reply that lacks this field is not the route's.
    estimate: Callable[[Json, int], MediaUsage]  # It is given the body, and the bytes of its files.
    fields: str  # These are OpenAI's. Any other is treated as an unknown field of a turn is.
    required: tuple[tuple[str, type], ...] = ()
    files: tuple[str, ...] = ()  # These fields can be uploaded.
    needs_file: str = ""  # Without one of these, the body can be JSON.
    default_model: str = ""
    # A reply has usage only if this field has one of these values. The last is the one to advise.
    usage_needs: tuple[str, tuple[str | None, ...]] | None = None
    by_deployment: bool = False  # Azure serves it only at a deployment's own address.
    writes_text: bool = False  # The reply is a model's text, which a stream would split.
    speaks: bool = False  # The reply is sound, unless it is events.
    is_media: bool = True  # If not, it is priced as a turn is, and its usage is asked for or estimated.


_TRANSCRIPTIONS = RelayedRoute(
    path="/audio/transcriptions",
    kind="transcription",
    answer="text",
    estimate=usage.estimate_transcript,
    fields="""chunking_strategy include keywords known_speaker_names known_speaker_references language
    languages prompt response_format stream temperature timestamp_granularities""",
    files=("file",),
    needs_file="file",
    usage_needs=("response_format", (None, "verbose_json", "diarized_json", "json")),
    by_deployment=True,
    writes_text=True,
)
_GENERATIONS = RelayedRoute(
    path="/images/generations",
    kind="image_generation",
    answer="data",
    estimate=usage.estimate_images,
    fields="""background complexity encrypted_edit_state frame_count frame_duration_ms images input_fidelity
    moderation n output_compression output_format partial_images previous_request_id prompt quality
    response_format size store stream style svg""",
    required=(("prompt", str),),
    default_model="gpt-image-2.6-flare",
    by_deployment=True,
)
ROUTES = (
    _TRANSCRIPTIONS,
    replace(
        _TRANSCRIPTIONS,
        path="/audio/translations",
        kind="translation",
        usage_needs=("response_format", ("verbose_json",)),
    ),
    RelayedRoute(
        path="/audio/speech",
        kind="speech",
        answer="audio",
        estimate=usage.estimate_speech,
        fields="input instructions response_format speed stream stream_format voice",
        required=(("input", str),),
        usage_needs=("stream_format", ("sse",)),
        by_deployment=True,
        speaks=True,
    ),
    _GENERATIONS,
    replace(_GENERATIONS, path="/images/edits", kind="image_edit", files=("image", "mask", "markup")),
    RelayedRoute(
        path="/moderations",
        kind="moderation",
        answer="results",
        estimate=usage.estimate_moderation,
        fields="input",
        required=(("input", object),),
        default_model="omni-moderation-latest",
    ),
    RelayedRoute(
        path="/completions",
        kind="completion",
        answer="choices",
        estimate=usage.estimate_completion,
        fields="""best_of echo frequency_penalty logit_bias logprobs max_tokens n presence_penalty prompt seed
        stop stream stream_options suffix temperature top_p""",
        writes_text=True,
        is_media=False,
    ),
)
