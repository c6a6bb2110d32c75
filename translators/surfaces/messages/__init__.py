"""Anthropic's Messages API, which Claude Code and the Anthropic SDKs speak."""

from translators.surfaces.messages import errors, models, reply, request
from translators.surfaces.messages.file_api import MessagesFileApi
from translators.surfaces.surface import Surface

SURFACE = Surface(
    "/messages",
    request.parse,
    reply.MessagesReply,
    errors.anthropic_error,
    count_path="/messages/count_tokens",
    required_limit="max_tokens",
    read_headers=request.read_headers,
    client_header=b"anthropic-version",
    request_id_header="request-id",
    model_entry=models.entry,
    files=MessagesFileApi(),
    model_list=models.listing,
)
