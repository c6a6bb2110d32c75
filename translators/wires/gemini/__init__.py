"""Gemini's generateContent, direct or on Vertex."""

from translators.wires.gemini import lookups, reply, request
from translators.wires.wire import Wire

WIRE = Wire(
    request.encode,
    reply.GeminiDecoder,
    key_header=("x-goog-api-key", "{}"),
    list_models=lookups.list_models,
    count_tokens=lookups.count_tokens,
    embed=lookups.embed,
    embed_batch=100,
)
