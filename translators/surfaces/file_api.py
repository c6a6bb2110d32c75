"""How OpenAI's clients talk to `/v1/files`. A surface whose clients differ has a subclass."""

import re
from dataclasses import dataclass

from translators.errors import Invalid
from translators.items import Json
from translators.surfaces.fields import need, one_of

HOUR, DAY = 3600, 86400
_PURPOSES = ("assistants", "batch", "fine-tune", "vision", "user_data", "evals")
_MADE_PURPOSES = ("assistants_output", "batch_output", "fine-tune-results")


@dataclass(frozen=True, slots=True)
class FileQuery:
    limit: int
    after: str | None = None
    purpose: str | None = None
    ascending: bool = False


class FileApi:
    def read_upload(self, fields: Json) -> tuple[str, int | None]:
        """The file's purpose, and its lifetime in seconds if the form gives one."""
        purpose = need(fields, "purpose", str)
        one_of(fields, "purpose", _PURPOSES)
        if "expires_after" in fields:
            raise Invalid("expires_after", "must be sent as expires_after[anchor] and expires_after[seconds]")
        if one_of(fields, "expires_after[anchor]", ("created_at",)):
            need(fields, "expires_after[seconds]", str)
        return purpose, whole_number(fields, "expires_after[seconds]", HOUR, 30 * DAY)

    def read_query(self, query: Json) -> FileQuery:
        return FileQuery(
            limit=whole_number(query, "limit", 1, 10_000) or 10_000,
            after=query.get("after"),
            purpose=one_of(query, "purpose", (*_PURPOSES, *_MADE_PURPOSES)),
            ascending=one_of(query, "order", ("asc", "desc")) == "asc",
        )

    def entry(self, file: Json) -> Json:
        """Rewrite OpenAI's file object."""
        return file

    def page(self, entries: list[Json], more: bool) -> Json:
        first, last = (entries[0]["id"], entries[-1]["id"]) if entries else ("", "")
        return {"object": "list", "data": entries, "first_id": first, "last_id": last, "has_more": more}

    def deleted(self, file_id: str) -> Json:
        return {"id": file_id, "object": "file", "deleted": True}


def whole_number(fields: Json, name: str, least: int, most: int) -> int | None:
    """Read a number from a form or a query, where every value is a string."""
    if (given := fields.get(name)) is None:
        return None
    if not (re.fullmatch("[0-9]{1,12}", given) and least <= int(given) <= most):
        raise Invalid(name, f"must be a whole number from {least} to {most}")
    return int(given)
