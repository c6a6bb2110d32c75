"""Read as much of a relayed request as the gateway needs, and fit it to a target."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from translators.errors import Invalid, Warnings
from translators.fit.profiles import Target
from translators.fit.settings import fit_extra
from translators.items import Json
from translators.relayed.routes import RelayedRoute
from translators.relayed.usage import MediaUsage
from translators.surfaces.common import named_user
from translators.surfaces.fields import get, need
from translators.surfaces.request import ClientRequest
from translators.surfaces.tags import without_tags

_OURS = ("model", "user", "safety_identifier")
_Path = tuple[str, str]  # These are the names of a field's parent and of the field.
_names_in = re.compile(r"[^][.\d][^][.]*").findall  # In `images[0][file_id]`, it finds the two names.


def base_name(name: str) -> str:
    """A form spells a list as `image[]`, and an object as `svg[model]`."""
    return name.partition("[")[0]


class RelayedRequest:
    """`body` is JSON, or a form's fields with each file's name in place of the file."""

    def __init__(self, route: RelayedRoute, body: Json, upload: int, warnings: Warnings) -> None:
        for name, kind in route.required:
            if body.get(name) is None or not isinstance(body[name], kind):
                need(body, name, kind)
        self.route, self.body = route, body
        self.estimate = replace(route.estimate(body, upload), estimated=True)
        self.wants_usage = bool((get(body, "stream_options", dict) or {}).get("include_usage"))
        if body.get("stream") not in (None, True, False, "true", "false"):
            raise Invalid("stream", "must be true or false", "invalid_type")
        stream = body.get("stream_format") == "sse" if route.speaks else body.get("stream") in (True, "true")
        self.client = ClientRequest(
            route.kind,
            need(body, "model", str),
            body,
            warnings,
            stream=stream,
            user=named_user(body),
            stored_ids=_stored_ids(body),
            is_media=route.is_media,
        )

    def known_usage(self) -> MediaUsage:
        """What the request itself tells of its usage."""
        return MediaUsage(has_tokens=False, characters=self.estimate.characters)

    def fit(self, target: Target, warnings: Warnings) -> Json:
        known = {*self.route.fields.split(), *self.route.files}
        body: Json = {"model": target.model} | {
            name: value
            for name, value in without_tags(self.body).items()
            if name not in _OURS
            and (base_name(name) in known or fit_extra({base_name(name): value}, target, warnings))
        }
        if self.client.stream and not self.route.is_media and target.profile.stream_usage:
            body["stream_options"] = {**(body.get("stream_options") or {}), "include_usage": True}
        return body

    def check_guardable(self, reads_input: bool, holds_output: bool) -> None:
        """Refuse what would carry text past a guard."""
        body, prompt = self.body, self.body.get("prompt")
        if reads_input and isinstance(prompt, list) and {*map(type, prompt)} & {int, list}:
            raise Invalid("prompt", "must be text, since a guard can't read token ids", "guard_needs_text")
        splitting = {
            "stream": self.client.stream,
            "response_format": body.get("response_format") in ("srt", "vtt"),
            "logprobs": body.get("logprobs") is not None,
        }
        for name, splits in splitting.items():
            if splits and holds_output and self.route.writes_text:
                raise Invalid(
                    name, "would split the reply, which a guard must read whole", "guard_needs_text"
                )


def _values(value: Any, path: _Path = ("", "")) -> Iterator[tuple[_Path, Any]]:
    """Each value with the end of its path, which has no indexes and is the same in JSON and in a form."""
    if isinstance(value, dict):
        for name, each in value.items():
            *_, parent, last = (*path, *_names_in(name))
            yield from _values(each, (parent, last))
    elif isinstance(value, list):
        for each in value:
            yield from _values(each, path)
    elif value is not None:
        yield path, value


def _stored_ids(body: Json) -> list[str]:
    """The ids of what a provider holds. A body that names a second model is refused."""
    ids = []
    for path, value in _values(body):
        if path == ("svg", "model"):
            raise Invalid("svg.model", "names a second model, which the gateway can't grant or price")
        if path == ("voice", "id") or path[1] in ("file_id", "previous_request_id"):
            ids.append(str(value))
    return ids
