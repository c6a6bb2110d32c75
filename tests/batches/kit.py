"""Make a batch with the OpenAI SDK, and read what it gave."""

import json

from gateway.simulator import Reply, Usage
from tests.harness import question, until

URLS = {"chat": "/v1/chat/completions", "responses": "/v1/responses", "embeddings": "/v1/embeddings"}
FAST = {"poll": 0.02, "lines_per_second": 10_000}
ENDED = ("completed", "failed", "expired", "cancelled")
USAGE = Usage(input=1000, output=100)


def echo(seen):
    return Reply(f"Re: {seen.user_texts[-1]}", usage=USAGE)


def line(name, model, kind="chat", **fields):
    """A request whose text is its custom_id."""
    body = {"model": model, "input": name} if kind == "embeddings" else question(kind, model, name)
    return {"custom_id": name, "method": "POST", "url": URLS[kind], "body": body | fields}


def numbered(count, model, kind="chat", **fields):
    return [line(f"n{number}", model, kind, **fields) for number in range(count)]


def start(client, lines, kind="chat", **options):
    data = lines if isinstance(lines, bytes) else "".join(json.dumps(each) + "\n" for each in lines).encode()
    file = client.files.create(file=("in.jsonl", data), purpose="batch")
    return client.batches.create(
        input_file_id=file.id, endpoint=URLS[kind], completion_window="24h", **options
    )


def ended(client, batch, seconds=15):
    return until(lambda: (now := client.batches.retrieve(batch.id)).status in ENDED and now, seconds)


def entries(client, file_id):
    return [*map(json.loads, client.files.content(file_id).content.splitlines())] if file_id else []


def answers(client, batch):
    """The text of each answer, by custom_id."""
    found = {each["custom_id"]: each["response"]["body"] for each in entries(client, batch.output_file_id)}
    return {
        name: body["choices"][0]["message"]["content"]
        if "choices" in body
        else body["output"][-1]["content"][0]["text"]
        for name, body in found.items()
    }


def errors(client, batch):
    """The code of each error, by the number of its line."""
    return {
        each["line"]: (each["error"] or each["response"]["body"]["error"])["code"]
        for each in entries(client, batch.error_file_id)
    }


def counts(batch):
    return batch.request_counts.total, batch.request_counts.completed, batch.request_counts.failed


def spent(store, turns):
    """The ledger's dollars, once it has this many turns."""
    until(lambda: sum(row.turns for row in store.rows("usage")) >= turns)
    rows = store.rows("usage")
    assert sum(row.turns for row in rows) == turns
    return sum(row.cost for row in rows)
