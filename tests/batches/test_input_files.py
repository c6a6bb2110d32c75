"""Input files as other tools and other providers' guides have people write them."""

import json

import openai
import pytest

from tests.batches.kit import answers, counts, ended, errors, line, start
from tests.harness import target
from tests.store.stores import KEY

MODEL = target("openai-chat")


@pytest.fixture
def kind():
    return "sqlite"


def test_azures_client_leaves_the_version_out(open_gateway):
    _, client = open_gateway()
    origin = str(client.base_url).removesuffix("/").removesuffix("/v1")
    urls = {"bare": "/chat/completions", "full": "/v1/chat/completions", "other": "/embeddings"}
    data = "\n".join(json.dumps(line(name, MODEL) | {"url": url}) for name, url in urls.items())
    with openai.AzureOpenAI(azure_endpoint=origin, api_key=KEY, api_version="2025-04-01-preview") as azure:
        file = azure.files.create(file=("in.jsonl", data.encode()), purpose="batch")
        made = azure.batches.create(input_file_id=file.id, endpoint=urls["bare"], completion_window="24h")
        batch = ended(azure, made)
        assert (list(answers(azure, batch)), errors(azure, batch)) == (["bare", "full"], {3: "invalid_url"})


@pytest.mark.system
@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_odd_values_cost_only_their_own_line(open_gateway):
    _, client = open_gateway()
    odd = [
        line("half \ud83d", MODEL),
        line("nul\0", MODEL, user="a\0"),
        line("nan", MODEL, temperature=float("nan")),
        line("huge", MODEL, seed=2**70),
        line("model", "\0\ud83d"),
        line("number", MODEL) | {"custom_id": 7},
        line("text", MODEL) | {"body": "{}"},
        [line("array", MODEL)],
    ]
    latin = json.dumps(line("café", MODEL), ensure_ascii=False).encode("latin-1")
    data = b"\n".join(
        [*(json.dumps(each).encode() for each in odd), latin, json.dumps(line("z", MODEL)).encode()]
    )
    batch = ended(client, start(client, data), 8)
    assert (batch.status, counts(batch)[0], answers(client, batch)["z"]) == ("completed", 10, "Re: z")
    assert "internal_error" not in errors(client, batch).values()
