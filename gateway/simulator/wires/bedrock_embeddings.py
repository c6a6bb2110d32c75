"""Titan's and Cohere's embeddings on Bedrock's InvokeModel, as the Bedrock user guide describes them."""

from ..exchange import Exchange, embedding
from ..rules import need, one_of, only, words
from ..script import Json

INPUT_TYPES = words("search_document search_query classification clustering")
COHERE = words("texts input_type truncate embedding_types")


def _texts(x: Exchange) -> list[str]:
    body = x.seen.body
    return list(body["texts"]) if "texts" in body else [body["inputText"]]


def _size(body: Json) -> int | None:
    nested = body.get("embeddingConfig", {}).get("outputEmbeddingLength")
    size: int | None = body.get("dimensions") or body.get("output_dimension") or nested
    return size


def check(x: Exchange) -> None:
    model, body = x.seen.model, x.seen.body
    if ":application-inference-profile/" in model:
        return  # Only its account knows which model this stands for.
    need("titan-embed" in model or "cohere.embed" in model, "The provided model identifier is invalid.")
    texts = _texts(x)
    need(all(isinstance(text, str) and text for text in texts), "Malformed input request: expected a String")
    sizes: tuple[int, ...] = ()
    if "cohere.embed" in model:
        one_of(body["input_type"], INPUT_TYPES, "input_type")
        need(len(texts) <= 96, "Malformed input request: #/texts: expected maximum item count: 96")
        if "embed-v4" in model:
            only(body, COHERE | {"output_dimension", "max_tokens"})
            one_of(body.get("truncate", "NONE"), words("NONE LEFT RIGHT"), "truncate")
            sizes = (256, 512, 1024, 1536)
        else:
            only(body, COHERE)
            one_of(body.get("truncate", "NONE"), words("NONE START END"), "truncate")
            need(
                all(len(text) <= 2048 for text in texts), "Malformed input request: expected maxLength: 2048"
            )
    elif "embed-text-v2" in model:
        only(body, words("inputText dimensions normalize embeddingTypes"))
        sizes = (256, 512, 1024)
    elif "embed-image" in model:
        only(body, words("inputText embeddingConfig"))
        sizes = (256, 384, 1024)
    else:
        only(body, ["inputText"])
    need(_size(body) in (None, *sizes), f"Malformed input request: {_size(body)} is not a valid enum value")


def token_count(x: Exchange) -> int:
    return sum(1 + len(text.split()) for text in _texts(x))


def answer(x: Exchange) -> Json:
    body, texts = x.seen.body, _texts(x)
    vectors = [embedding(text, _size(body)) for text in texts]
    if "texts" not in body:
        return {"embedding": vectors[0], "inputTextTokenCount": token_count(x)}
    about = {"id": x.mint(""), "texts": texts}
    if kinds := body.get("embedding_types"):
        return about | {"response_type": "embeddings_by_type", "embeddings": dict.fromkeys(kinds, vectors)}
    return about | {"response_type": "embeddings_floats", "embeddings": vectors}
