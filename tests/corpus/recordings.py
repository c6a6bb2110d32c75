"""The recorded replies."""

import json
from base64 import b64decode
from dataclasses import dataclass


@dataclass(frozen=True)
class Recording:
    name: str  # the file's stem and the exchange's place in it
    status: int
    content_type: str
    body: bytes

    @property
    def streamed(self):
        return "stream" in self.content_type


def recordings(corpus, wire):
    for file in sorted((corpus / "recordings" / wire).glob("*.json")):
        for index, each in enumerate(json.loads(file.read_bytes())["exchanges"]):
            body = each["body"].encode() if "body" in each else b64decode(each["body_base64"])
            yield Recording(f"{file.stem}#{index}", each["status"], each["content_type"], body)
