"""Upload a file, and read a refusal."""

from tests.store.stores import KEY

PDF = b"%PDF-1.4\nA report."


def bearer(key):
    return {"authorization": f"Bearer {key}"}


def upload(gateway, content=b"Notes", name="notes.txt", key=KEY, **fields):
    form = {"purpose": "user_data", **fields}
    return gateway.http.post("/v1/files", files={"file": (name, content)}, data=form, headers=bearer(key))


def uploaded(gateway, *args, **kwargs):
    return upload(gateway, *args, **kwargs).raise_for_status().json()["id"]


def refusal(reply):
    return reply.status_code, reply.json()["error"].get("code")
