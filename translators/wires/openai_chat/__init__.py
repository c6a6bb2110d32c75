"""OpenAI's Chat Completions, as OpenAI and the many compatible servers speak it."""

from translators.wires.openai_chat import lookups, reply, request
from translators.wires.wire import Wire

WIRE = Wire(
    request.encode,
    reply.ChatDecoder,
    versioned_base=True,
    relays=True,
    list_models=lookups.list_models,
    embed=lookups.embed,
)
