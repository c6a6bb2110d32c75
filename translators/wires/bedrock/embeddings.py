"""Make embeddings with InvokeModel, whose body is the model vendor's own. The profile says which it is."""

from typing import Any
from urllib.parse import quote

from translators.errors import Unsupported
from translators.fit.embeddings import require_text
from translators.fit.profiles import Target
from translators.items import Json
from translators.wires.step import count
from translators.wires.wire import EmbeddingBatch, Lookup, WireRequest

_TOKENS = "x-amzn-bedrock-input-token-count"


def embed(target: Target, batch: EmbeddingBatch) -> Lookup:
    profile = target.profile
    if not profile.embed_format:
        cure = "If it is a Titan or Cohere embedding model, say which with 'like' in its profile."
        raise Unsupported("model", f"{target.model} is not known to make embeddings. {cure}")
    require_text(batch.inputs, target)
    write, read = _FORMATS[profile.embed_format]
    body = write(batch)
    if batch.dimensions and profile.dimensions_field:
        outer, _, name = profile.dimensions_field.rpartition(".")
        body |= {outer: {name: batch.dimensions}} if outer else {name: batch.dimensions}
    request = WireRequest(f"/model/{quote(target.model, '')}/invoke", body, {"accept": "application/json"})
    return Lookup(request, read, reply_headers=(_TOKENS,))


def _write_one_text(batch: EmbeddingBatch) -> Json:
    return {**batch.extra, "inputText": batch.inputs[0]}


def _read_one_vector(body: Json) -> tuple[list[Any], int | None]:
    return [body["embedding"]], count(body, "inputTextTokenCount") or _counted(body)


def _write_texts(batch: EmbeddingBatch) -> Json:
    # OpenAI refuses a text that is too long, so none is cut unless the client asks for that.
    return {"truncate": "NONE", **batch.extra, "texts": batch.inputs, "embedding_types": ["float"]}


def _read_vectors(body: Json) -> tuple[list[Any], int | None]:
    found = body["embeddings"]
    return found["float"] if isinstance(found, dict) else list(found), _counted(body)


def _counted(body: Json) -> int | None:
    tokens = body.get(_TOKENS, "")
    return int(tokens) if tokens.isdecimal() else None


_FORMATS = {"inputText": (_write_one_text, _read_one_vector), "texts": (_write_texts, _read_vectors)}
