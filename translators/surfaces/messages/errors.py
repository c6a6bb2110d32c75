"""Spell a failure as Anthropic does."""

from translators.errors import Failure, ProviderFailure
from translators.items import Json

_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
    529: "overloaded_error",
}
_TOO_LONG = "prompt is too long"


def anthropic_error(failure: Failure) -> Json:
    kind = _TYPES.get(failure.status, "api_error" if failure.status >= 500 else "invalid_request_error")
    if failure.code.endswith("_overloaded"):
        kind = "overloaded_error"
    elif failure.code == "insufficient_quota" and not isinstance(failure, ProviderFailure):
        kind = failure.code
    message = failure.message
    # Claude Code compacts its history when it reads these words.
    if failure.code == "context_length_exceeded" and _TOO_LONG not in message:
        message = f"{_TOO_LONG}. {message}"
    return {
        "type": "error",
        "error": {"type": kind, "message": message, "details": {"error_code": failure.code}},
    }
