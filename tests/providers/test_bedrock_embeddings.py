"""Titan and Cohere on Bedrock each have a body of their own."""

import pytest

from gateway.simulator import Raw, Refuse
from gateway.simulator.exchange import embedding

TITAN, COHERE = "amazon.titan-embed-text-v2:0", "us.cohere.embed-v4:0"
ARN = "arn:aws:bedrock:us-east-1:1:application-inference-profile/abc"


@pytest.fixture
def embed(serve):
    gateway = serve(profiles={ARN: {"like": COHERE}})
    return lambda model, input="a", **fields: gateway.post(
        "/v1/embeddings", {"model": f"bedrock/{model}", "input": input, **fields}
    )


def vectors(reply):
    return [row["embedding"] for row in reply.raise_for_status().json()["data"]]


def test_titan_gets_one_text_at_a_time_and_a_retry_repeats_only_what_failed(embed, sim):
    texts = [f"line {n}" for n in range(20)]
    sim.script(TITAN, Refuse(429, "Too many requests"))
    reply = embed(TITAN, texts)
    assert vectors(reply) == [embedding(text, None) for text in texts] and len(sim.seen()) == 21
    assert (
        sim.seen()[1].body["inputText"] != sim.seen()[0].body["inputText"]
    )  # It did not wait for the first.
    usage = reply.json()["usage"]
    assert usage["prompt_tokens"] == 60 and usage["cost"] > 0 and "estimated" not in usage


def test_no_batch_is_begun_after_a_failure(embed, sim):
    sim.respond(TITAN, Refuse(400, "Malformed input request"))
    assert embed(TITAN, ["a"] * 50).status_code == 400 and len(sim.seen()) == 8


def test_cohere_gets_batches_and_its_tokens_are_read_from_a_header(embed, sim):
    texts = [f"line {n}" for n in range(100)]
    reply = embed(COHERE, texts)
    assert vectors(reply) == [embedding(text, None) for text in texts]
    fixed = {"input_type": "search_document", "truncate": "NONE", "embedding_types": ["float"]}
    assert [seen.body for seen in sim.seen()] == [fixed | {"texts": t} for t in (texts[:96], texts[96:])]
    assert reply.json()["usage"]["prompt_tokens"] == 300
    assert "search_document" in reply.headers["x-turngate-warnings"]


def test_an_arn_takes_the_format_of_the_model_that_it_is_like(embed, sim):
    sim.script(ARN, Raw('{"embeddings": [[0.5]]}'))
    bare = embed(ARN)
    assert vectors(bare) == [[0.5]] and bare.json()["usage"]["estimated"]
    assert sim.seen(ARN)[0].body["texts"] == ["a"]


def test_a_models_own_fields_are_sent_and_others_are_not(embed, sim):
    own = {"input_type": "search_query", "truncate": "LEFT"}
    assert "x-turngate-warnings" not in embed(COHERE, **own).raise_for_status().headers
    warnings = embed(TITAN, normalize=False, **own).headers["x-turngate-warnings"]
    cohere, titan = (seen.body for seen in sim.seen())
    assert own.items() <= cohere.items() and titan == {"inputText": "a", "normalize": False}
    assert "input_type" in warnings and "truncate" in warnings


def test_dimensions_are_sent_to_the_models_that_take_them(embed):
    for model in (TITAN, COHERE, "amazon.titan-embed-image-v1"):
        assert len(vectors(embed(model, dimensions=256))[0]) == 256
    for model in ("amazon.titan-embed-text-v1", "cohere.embed-multilingual-v3"):
        assert "dimensions" in embed(model, dimensions=256).raise_for_status().headers["x-turngate-warnings"]


def test_what_bedrock_cannot_embed_is_refused_before_it_is_sent(embed, sim):
    for reply, cure in [
        (embed(TITAN, [1, 2]), "check_embedding_ctx_length"),
        (embed("meta.llama4"), "'like'"),
    ]:
        assert reply.status_code == 400 and cure in reply.text
    assert sim.seen() == []
