"""The wires, by the name that config uses."""

from translators.wires import anthropic, bedrock, gemini, openai_chat, openai_responses
from translators.wires.wire import Wire

WIRES: dict[str, Wire] = {
    "anthropic": anthropic.WIRE,
    "bedrock": bedrock.WIRE,
    "gemini": gemini.WIRE,
    "openai-chat": openai_chat.WIRE,
    "openai-responses": openai_responses.WIRE,
}
