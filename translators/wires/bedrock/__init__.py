"""Amazon Bedrock's Converse and ConverseStream, and InvokeModel for embeddings."""

from translators.wires.bedrock import embeddings, reply, request
from translators.wires.wire import Wire

WIRE = Wire(
    request.encode,
    reply.BedrockDecoder,
    stream_type="application/vnd.amazon.eventstream",
    splitter=reply.BinarySplitter,
    always_limited=True,
    embed=embeddings.embed,
)
