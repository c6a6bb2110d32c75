"""List Gemini's models, count tokens and make embeddings."""

from typing import Any

from translators.fit.embeddings import require_text
from translators.fit.profiles import Target
from translators.fit.prompt import Prompt
from translators.items import Json
from translators.wires.gemini.request import encode, model_path
from translators.wires.wire import EmbeddingBatch, Lookup, WireRequest


def list_models(target: Target) -> Lookup:
    def read(body: Json) -> Json:
        return {
            model["name"].removeprefix("models/"): model.get("inputTokenLimit") for model in body["models"]
        }

    return Lookup(WireRequest("/v1beta/models?pageSize=1000"), read)


def count_tokens(prompt: Prompt) -> Lookup:
    target, body = prompt.target, encode(prompt).body or {}
    if target.project:
        body.pop("toolConfig", None)
    else:
        body = {"generateContentRequest": {"model": _resource(target), **body}}
    return Lookup(WireRequest(model_path(target, "countTokens"), body), lambda body: int(body["totalTokens"]))


def embed(target: Target, batch: EmbeddingBatch) -> Lookup:
    require_text(batch.inputs, target)
    size = {"outputDimensionality": batch.dimensions} if batch.dimensions else {}
    if target.project and "gemini" not in target.model:  # Vertex's older models have another API.
        body = {"instances": [{"content": text} for text in batch.inputs], "parameters": size}
        return Lookup(WireRequest(model_path(target, "predict"), body), _predictions)
    if target.project:
        each = {"embedContentConfig": size} if size else {}
        requests = [{"content": {"role": "user", "parts": [{"text": text}]}, **each} for text in batch.inputs]
    else:
        model = _resource(target)
        requests = [{"model": model, "content": {"parts": [{"text": text}]}, **size} for text in batch.inputs]
    return Lookup(WireRequest(model_path(target, "batchEmbedContents"), {"requests": requests}), _embeddings)


def _resource(target: Target) -> str:
    return f"models/{target.model.removeprefix('models/')}"


def _embeddings(body: Json) -> tuple[list[Any], int | None]:
    tokens = body.get("usageMetadata", {}).get("promptTokenCount")
    return [each["values"] for each in body["embeddings"]], tokens


def _predictions(body: Json) -> tuple[list[Any], int | None]:
    found = [each["embeddings"] for each in body["predictions"]]
    tokens = sum(int(each.get("statistics", {}).get("token_count", 0)) for each in found)
    return [each["values"] for each in found], tokens or None
