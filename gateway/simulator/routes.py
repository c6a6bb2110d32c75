"""Which wire a request is on, and where that wire carries its key."""

import re
from urllib.parse import parse_qs

from . import relayed
from .rules import Refused
from .script import Seen

GEMINI = r"/v1\w*/(.*/)?models/(?P<model>.+)"
# Matched at the end of the path, so that Vertex's, Azure's and compatible servers' prefixes all work.
POSTS = [
    (re.compile(f"(?:{pattern})$"), wire, action)
    for pattern, wire, action in [
        (r"/v1/messages", "anthropic", "generate"),
        (r"/v1/messages/count_tokens|/anthropic/models/count-tokens:rawPredict", "anthropic", "count"),
        (r"/anthropic/models/(?P<model>.+):(raw|(?P<stream>streamRaw))Predict", "anthropic", "generate"),
        (GEMINI + ":(generate|(?P<stream>streamGenerate))Content", "gemini", "generate"),
        (GEMINI + ":countTokens", "gemini", "count"),
        (GEMINI + ":(batchEmbedContents|embedContent|predict)", "gemini", "embed"),
        (r"/model/(?P<model>.+)/converse(?P<stream>-stream)?", "bedrock", "generate"),
        (r"/model/(?P<model>.+)/invoke", "bedrock", "embed"),
        (r"(/deployments/(?P<model>[^/]+)|/v1)/chat/completions", "openai-chat", "generate"),
        (r"(/deployments/(?P<model>[^/]+)|/v1)/embeddings", "openai-chat", "embed"),
        (r"(/openai|/v1)/responses", "openai-responses", "generate"),
        (r"(/openai|/v1)/responses/input_tokens", "openai-responses", "count"),
        *((f"(/deployments/(?P<model>[^/]+)|/v1)/{name}", "openai-chat", name) for name in relayed.ROUTES),
    ]
]


def route(method: str, path: str, query: str, headers: dict[str, str]) -> Seen | None:
    """What can be told of a request before reading its body, or None if no wire has this route."""
    if method == "POST":
        for pattern, wire, action in POSTS:
            if found := pattern.search(path):
                named = found.groupdict()
                model, stream = named.get("model") or "", bool(named.get("stream"))
                return Seen(wire, model, path, query, headers, stream=stream, action=action)
    if method == "GET" and path.endswith(("/models", "/foundation-models")):
        # Three vendors list their models at /v1/models, so only the headers tell them apart.
        if path.endswith("/foundation-models"):
            wire = "bedrock"
        elif "anthropic-version" in headers:
            wire = "anthropic"
        elif "x-goog-api-key" in headers or "key" in parse_qs(query) or path.startswith("/v1beta"):
            wire = "gemini"
        else:
            wire = "openai-chat"
        return Seen(wire, "", path, query, headers, action="list")
    return None


def check_key(seen: Seen, key: str) -> None:
    headers = seen.headers
    authorization = headers.get("authorization", "")
    bearer = authorization == f"Bearer {key}"
    if "/publishers/" in seen.path:
        if not bearer:
            raise Refused("Request had invalid authentication credentials.", 401)
    elif seen.wire == "anthropic":
        if not bearer and headers.get("x-api-key") != key:
            raise Refused("invalid x-api-key", 401)
    elif seen.wire == "gemini":
        if headers.get("x-goog-api-key") != key and parse_qs(seen.query).get("key") != [key]:
            raise Refused("API key not valid. Please pass a valid API key.", 400)
    elif seen.wire == "bedrock":
        # Of a SigV4 header only the access key id is checked, not the signature.
        if not bearer and not authorization.startswith(f"AWS4-HMAC-SHA256 Credential={key}/"):
            raise Refused("The security token included in the request is invalid.", 403)
    elif not bearer and not (seen.path.startswith("/openai/") and headers.get("api-key") == key):
        raise Refused("Incorrect API key provided.", 401)
