"""Read the tags by which a client has its usage grouped."""

from translators.errors import Invalid, Warnings
from translators.items import Json

MAX_TAGS = 20
MAX_LENGTH = 128
HEADERS = ("x-turngate-tags", "x-litellm-tags")
_FIELD = "metadata.tags"
_RULE = f"at most {MAX_TAGS} tags, each of at most {MAX_LENGTH} printable characters and no comma"


def read_tags(body: Json, headers: dict[str, str], warnings: Warnings) -> tuple[str, ...]:
    """All the tags of the body and of `headers`, which holds those of `HEADERS` that were sent."""
    metadata = body.get("metadata")
    given = metadata.get("tags") if isinstance(metadata, dict) else None
    if given is None and not headers:
        return ()
    tags: set[str] = set()
    for name, value in headers.items():
        _add(tags, value.split(","), name)
    if isinstance(given, list):
        _add(tags, given, _FIELD)
    elif isinstance(given, str):
        _add_those_that_fit(tags, given.split(","), warnings)
    elif given is not None:
        warnings.note(f"{_FIELD}: it is neither a list nor a string; it was not read as tags")
    return tuple(sorted(tags))


def without_tags(fields: Json) -> Json:
    """For fields that are passed on to a provider, which would refuse tags in `metadata`."""
    metadata = fields.get("metadata")
    if not isinstance(metadata, dict) or "tags" not in metadata:
        return fields
    if rest := {name: value for name, value in metadata.items() if name != "tags"}:
        return fields | {"metadata": rest}
    return {name: value for name, value in fields.items() if name != "metadata"}


def _add(tags: set[str], given: list[object] | list[str], param: str) -> None:
    for each in given:
        if not isinstance(each, str):
            raise Invalid(param, "must be a list of strings", "invalid_type")
        if not _added(tags, each):
            raise Invalid(param, f"is not valid: a request can have {_RULE}")


def _add_those_that_fit(tags: set[str], given: list[str], warnings: Warnings) -> None:
    """OpenAI takes any string in `metadata`, and this one may not be meant for us, so it is never refused."""
    # The slice bounds the work on a string of any size.
    fitted = [_added(tags, each) for each in given[:1000]]
    if not all(fitted) or len(fitted) < len(given):
        warnings.note(f"{_FIELD}: a request can have {_RULE}; the others were not read as tags")


def _added(tags: set[str], given: str) -> bool:
    tag = given.strip()
    if not tag or tag in tags:
        return True
    if len(tags) >= MAX_TAGS or len(tag) > MAX_LENGTH or "," in tag or not tag.isprintable():
        return False
    tags.add(tag)
    return True
