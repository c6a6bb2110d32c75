"""Errors, classed by what a retry needs to know, and the warnings that stand in for lesser ones."""

import re
from typing import Any, Self

from translators.items import Json


class Failure(Exception):
    """Anything that ends a request badly. The message is safe to show to the client."""

    def __init__(self, status: int, code: str, message: str, param: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.message = message
        self.param = param
        self.headers: dict[str, str] = {}

    def detached(self) -> Self:
        """For keeping. The frames that it came through hold the whole request, in a cycle with its keeper."""
        self.__traceback__ = self.__context__ = self.__cause__ = None
        return self

    def to_json(self) -> Json:
        kind = _TYPES.get(self.status, "server_error" if self.status >= 500 else "invalid_request_error")
        return {"message": self.message, "type": kind, "param": self.param, "code": self.code}


_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


class Invalid(Failure):
    """The request is wrong at `param`."""

    def __init__(self, param: str, problem: str, code: str = "invalid_value") -> None:
        super().__init__(400, code, f"'{param}' {problem}.", param)
        self.problem = problem

    def within(self, path: str) -> "Invalid":
        """The same error, seen from further out. Paths are built only when something is wrong."""
        inner = self.param or ""
        return Invalid(
            f"{path}.{inner}" if inner[:1] not in ("", "[") else path + inner, self.problem, self.code
        )


class Unsupported(Failure):
    """This model can't take the request, though another might."""

    def __init__(self, param: str, message: str) -> None:
        super().__init__(400, "unsupported_parameter", message, param)


class ProviderFailure(Failure):
    """One attempt failed. `reason` comes from a short list, so it can label a metric."""

    def __init__(self, reason: str, message: str, status: int | None = None, code: str | None = None) -> None:
        usual_status, usual_code, self.transient = REASONS[reason]
        super().__init__(status or usual_status, code or usual_code, message)
        self.reason = reason
        self.retry_after: float | None = None


REASONS = {  # status, code, and whether the same request may work in a moment
    "rate_limit": (429, "rate_limit_exceeded", True),
    "overloaded": (503, "provider_overloaded", True),
    "server_error": (500, "provider_error", True),
    "connection": (502, "provider_unreachable", True),
    "cut": (502, "provider_stream_cut", True),
    "damaged": (502, "provider_stream_damaged", True),
    "timeout": (504, "provider_timeout", True),
    "stalled": (504, "provider_stalled", True),
    "not_the_wire": (502, "provider_bad_reply", False),
    "bad_stop": (502, "provider_bad_stop", False),
    "malformed_call": (502, "malformed_tool_call", False),
    "quota": (429, "insufficient_quota", False),
    "auth": (401, "provider_auth_failed", False),
    "not_found": (404, "model_not_found", False),
    "context": (400, "context_length_exceeded", False),
    "signature": (400, "invalid_signature", False),
    "bad_request": (400, "provider_refused", False),
}

# An error inside a 200 has no status of its own, only a name.
_NAMED_STATUS = [
    (re.compile(pattern, re.IGNORECASE), status)
    for pattern, status in [
        ("rate_limit|throttl|resource_exhausted|quota", 429),
        ("overloaded|unavailable|not_?ready", 503),
        ("authentic|api_key", 401),
        ("permission|denied", 403),
        ("billing", 402),
        ("not_?found", 404),
        ("timeout|deadline", 504),
        ("invalid|validation|too_large|context|bad_?request|policy|content_filter", 400),
    ]
]
# Ordinary rate limits mention quotas and billing pages too, so those words count only in an error's name.
_QUOTA_NAME = re.compile("insufficient_quota|spend_limit|billing", re.IGNORECASE)
_QUOTA = re.compile("credit balance|insufficient balance|specified .{0,20}usage limits", re.IGNORECASE)
_BAD_KEY = re.compile("api key (not valid|expired)", re.IGNORECASE)
_MALFORMED = re.compile("tool_use_failed|invalid sequence as part of ToolUse", re.IGNORECASE)
_SIGNATURE = re.compile(
    "signature|bound to a different|encrypted.content|thinking.{0,40}blocks?.{0,60}(modified|start)"
    "|expected .thinking|of type 'reasoning'|redacted_thinking",
    re.IGNORECASE,
)
_CONTEXT = re.compile(
    "context.(length|size|window|limit)|(prompt|input) is too long|too many (input )?tokens"
    "|input token count.{0,40}exceeds|maximum prompt length|reduce the length|model token limit"
    "|max_new_tokens. must be <=",
    re.IGNORECASE,
)


def provider_error(body: Any, status: int | None = None) -> ProviderFailure:
    """Class an error body. The wires' shapes overlap, and servers borrow each other's, so one reads all."""
    if isinstance(body, list) and body:
        body = body[0]
    outer = body if isinstance(body, dict) else {"message": body}
    error = outer.get("error") or outer
    if not isinstance(error, dict):
        error = {**outer, "message": outer.get("message") or error}
    message = str(error.get("message") or error.get("Message") or error.get("detail") or "no reason given")
    if relayed := _within(error, "metadata", "raw"):  # OpenRouter keeps the provider's own words there
        message = f"{message}: {relayed}"
    code = _within(error, "details", "error_code") or error.get("code")
    labels = [str(each) for each in (error.get("status_code"), code, error.get("type"), error.get("status"))]
    names = " ".join(labels)
    if status is None:
        numbers = (int(label) for label in labels if re.fullmatch("[45][0-9][0-9]", label))
        named = (status for pattern, status in _NAMED_STATUS if pattern.search(names))
        status = next(numbers, None) or next(named, 500)
    reason = _reason(status, names, f"{names} {message[:2000]}")
    own_code = code if reason == "bad_request" and isinstance(code, str) else None
    failure = ProviderFailure(reason, message[:2000], 400 if reason == "context" else status, own_code)
    if isinstance(error.get("param"), str):
        failure.param = error["param"]
    return failure


def _within(error: Json, holder: str, field: str) -> Any:
    return held.get(field) if isinstance(held := error.get(holder), dict) else None


def _reason(status: int, names: str, words: str) -> str:
    if status == 402 or (status < 500 and (_QUOTA_NAME.search(names) or _QUOTA.search(words))):
        return "quota"
    if status == 429:
        return "rate_limit"
    if status in (401, 403) or _BAD_KEY.search(words):
        return "auth"
    if _MALFORMED.search(words):
        return "malformed_call"
    if status in (400, 413, 422, 500) and _CONTEXT.search(words):
        return "context"
    if status in (503, 529):
        return "overloaded"
    if status >= 500 or status in (408, 409, 424):
        return "server_error"
    if status == 404:
        return "not_found"
    return "signature" if _SIGNATURE.search(words) else "bad_request"


class Warnings:
    """What translation changed, each said once."""

    __slots__ = ("reject", "said")

    def __init__(self, reject: bool = False) -> None:
        self.reject = reject
        self.said: dict[str, None] = {}

    def note(self, message: str) -> None:
        """Something to report that must never fail a request."""
        if len(self.said) < 50:
            self.said[message[:300]] = None

    def adapted(self, param: str, why: str, instead: str = "it was dropped") -> None:
        """A parameter that can't be honoured as it was sent."""
        if self.reject:
            raise Unsupported(param, f"'{param}': {why}.")
        self.note(f"{param}: {why}; {instead}")
