"""Fit an embeddings request, and the vectors that come back, to what OpenAI's clients expect."""

import math
from itertools import accumulate
from typing import Any

from translators.errors import Unsupported, Warnings
from translators.fit.profiles import Target
from translators.fit.settings import fit_extra
from translators.items import Json

SEND_TEXT = "LangChain sends text if it is given check_embedding_ctx_length=False."


def check_inputs(inputs: list[Any], target: Target, warnings: Warnings) -> None:
    """Token ids are sent on, since a client that knows the model's own vocabulary may mean them."""
    if not (target.profile.openai_token_ids or all(isinstance(given, str) for given in inputs)):
        why = f"OpenAI's token ids mean other words to {target.model}. {SEND_TEXT}".removesuffix(".")
        warnings.adapted("input", why, "the ids were sent as they are")


def require_text(inputs: list[Any], target: Target) -> None:
    if not all(isinstance(given, str) for given in inputs):
        raise Unsupported("input", f"{target.model} takes text, not token ids. {SEND_TEXT}")


def fit_fields(extra: Json, target: Target, warnings: Warnings) -> Json:
    """The fields beyond OpenAI's that go to the model."""
    profile = target.profile
    own = {name: value for name, value in extra.items() if name in profile.embed_params}
    if profile.input_type and "input_type" not in own:
        own["input_type"] = profile.input_type
        warnings.note(f"input_type: {target.model} needs one; {profile.input_type} was used")
    others = {name: value for name, value in extra.items() if name not in own}
    return fit_extra(others, target, warnings) | own


def split_inputs(inputs: list[Any], most: int, target: Target) -> list[list[Any]]:
    """The inputs of each request. `most` is the wire's limit on inputs."""
    profile, batches, start = target.profile, [], 0
    most = 1 if profile.embed_format == "inputText" else min(most, profile.embed_batch or most)
    while start < len(inputs):
        batches.append(_within(inputs[start : start + most], profile.embed_tokens))
        start += len(batches[-1])
    return batches


def _within(batch: list[Any], limit: int | None) -> list[Any]:
    """The first inputs that have at most `limit` tokens, and at least one."""
    # Two bytes to a token errs on the safe side for prose, code and CJK text.
    sizes = accumulate(len(each.encode()) / 2 if isinstance(each, str) else len(each) for each in batch)
    return batch[: max(1, sum(size <= limit for size in sizes))] if limit else batch


def fit_vectors(
    vectors: list[list[float]], dimensions: int | None, target: Target, warnings: Warnings
) -> list[list[float]]:
    if dimensions is None:
        return vectors
    if (size := len(vectors[0])) != dimensions:
        warnings.adapted("dimensions", f"{target.model} does not take it", f"its vectors have {size}")
        return vectors
    return [*map(_unit_length, vectors)]


def _unit_length(vector: list[float]) -> list[float]:
    """OpenAI's shortened vectors have length 1, and clients rely on that. Some models only cut theirs."""
    length = math.hypot(*vector)
    return [value / length for value in vector] if length and abs(length - 1) > 1e-3 else vector
