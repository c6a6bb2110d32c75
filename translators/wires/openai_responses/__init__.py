"""OpenAI's Responses API."""

from translators.wires.openai_chat import lookups
from translators.wires.openai_responses import reply, request
from translators.wires.wire import Wire

WIRE = Wire(
    request.encode,
    reply.ResponsesDecoder,
    chains=True,
    versioned_base=True,
    relays=True,
    list_models=lookups.list_models,
    count_tokens=request.count_tokens,
    embed=lookups.embed,
)
