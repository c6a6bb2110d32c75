"""Say why a request failed, in words that can't hold its prompt."""

from translators.errors import Failure, ProviderFailure

MAX_MESSAGE = 1000
_BY_REASON = {
    "rate_limit": "The provider's rate limit was reached.",
    "overloaded": "The provider was overloaded.",
    "server_error": "The provider failed with an error of its own.",
    "connection": "The provider could not be reached.",
    "cut": "The provider's reply broke off before the model had finished.",
    "damaged": "The provider's reply could not be read.",
    "timeout": "The provider did not answer in time.",
    "stalled": "The provider's stream went silent.",
    "not_the_wire": "The provider's reply was not in the protocol that it is configured for.",
    "bad_stop": "The model stopped for a reason that is not a proper ending.",
    "malformed_call": "The model wrote a tool call that could not be used.",
    "quota": "The account at the provider is out of credit or quota.",
    "auth": "The provider refused the gateway's credentials, or denied them this request.",
    "not_found": "The provider does not know the model, or something else that the request names.",
    "context": "The prompt is too long for the model's context window.",
    "signature": "The provider refused the signature of earlier reasoning.",
    "bad_request": "The provider refused the request as invalid.",
}
# The messages of these codes hold only names, limits and amounts.
_LIMITS_AND_GRANTS = {
    "model_not_found": "No model has the name that the request asked for.",
    "invalid_api_key": "The key was not accepted.",
    "unknown_team": "The key's team is neither in the config nor in the store.",
    "model_not_allowed": "The key or its team has no grant for the model.",
    "tool_not_allowed": "The key or its team has no grant for a tool server.",
    "price_unknown": "A budget applies, and the model has no price.",
    "insufficient_quota": "A budget has been spent.",
    "rate_limit_exceeded": "A rate limit of the key or its team was reached.",
    "request_too_large": "The request, with the stored history and files that it names, is too large.",
    "gateway_overloaded": "The gateway already had max_turns requests in flight.",
    "too_many_waiting_responses": "Too many requests were waiting on the WebSocket.",
    "time_limit": "The turn ran for longer than turn.lifetime.",
    "cancelled": "The client left, stopped reading or cancelled it.",
}
_BY_CODE = _LIMITS_AND_GRANTS | {
    "stored_id_not_allowed": "The key has no grant for a file or another id that is stored at a provider.",
    "invalid_json": "The body is not a JSON object.",
    "unsupported_parameter": "The request needs something that the model or the route can't do.",
    "conversation_locked": "Another turn was running in the conversation.",
    "previous_response_not_found": "The response that the request continues is not known.",
    "tool_server_unavailable": "A tool server could not be reached.",
    "compaction_failed": "The model did not write a whole summary of the history.",
    "guard_refused": "A guard refused a text.",
    "guard_failed": "A guard raised an error, or returned no text. The log says where.",
    "guard_timeout": "A guard took longer than its timeout.",
    "guard_not_found": "The key or its team names a guard that is not in the config.",
    "guard_needs_text": "The input was token ids, which a guard can't read.",
    "shutting_down": "The gateway was shutting down.",
    "internal_error": "The gateway failed. Its log says why, under the request's id.",
}
_BY_STATUS = {
    400: "The request is not valid.",
    401: "The key was not accepted.",
    403: "The request is not allowed.",
    404: "The request names something that does not exist, such as a conversation.",
    409: "The request conflicts with another one.",
    415: "The body's type or encoding is not supported.",
    429: "A limit was reached.",
    503: "Something that the gateway needs, such as its store, was unavailable.",
}
# These failures are about the provider's state. Any other's message can quote the request or the reply.
_SAFE_REASONS = frozenset(
    ("rate_limit", "quota", "overloaded", "connection", "timeout", "stalled", "not_the_wire")
)


def explain(failure: Failure) -> str:
    if isinstance(failure, ProviderFailure):
        return _BY_REASON[failure.reason]
    return _BY_CODE.get(failure.code) or _BY_STATUS.get(failure.status, "The gateway could not serve it.")


def safe_message(failure: Failure) -> str | None:
    """The message that the client got, if a failure of its kind can't quote a prompt."""
    if isinstance(failure, ProviderFailure):
        return safe_provider_message(failure.reason, failure.message)
    return failure.message[:MAX_MESSAGE] if failure.code in _LIMITS_AND_GRANTS else None


def safe_provider_message(reason: str, message: str) -> str | None:
    return message[:MAX_MESSAGE] if reason in _SAFE_REASONS else None
