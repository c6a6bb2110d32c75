"""How Anthropic's clients talk to `/v1/files`."""

from datetime import UTC, datetime

from translators.errors import Invalid
from translators.items import Json
from translators.surfaces.file_api import DAY, HOUR, FileApi, FileQuery, whole_number


class MessagesFileApi(FileApi):
    def read_upload(self, fields: Json) -> tuple[str, int | None]:
        return "user_data", whole_number(fields, "expires_in_seconds", HOUR, 90 * DAY)

    def read_query(self, query: Json) -> FileQuery:
        for name in query:
            if name.partition("[")[0] in ("ids", "scope_id", "before_id"):
                raise Invalid(name[:100], "is not supported", "unsupported_parameter")
        after = query.get("page", "").removeprefix("page_") or query.get("after_id")
        return FileQuery(limit=whole_number(query, "limit", 1, 1000) or 20, after=after)

    def entry(self, file: Json) -> Json:
        return {
            "id": file["id"],
            "type": "file",
            "filename": file["filename"],
            "mime_type": file["mime_type"],
            "size_bytes": file["bytes"],
            "created_at": _rfc_3339(file["created_at"]),
            "expires_at": _rfc_3339(file["expires_at"]) if "expires_at" in file else None,
            "downloadable": True,
        }

    def page(self, entries: list[Json], more: bool) -> Json:
        """Newer SDKs follow `next_page`, and older ones `last_id`."""
        first, last = (entries[0]["id"], entries[-1]["id"]) if entries else (None, None)
        cursors = {"first_id": first, "last_id": last, "next_page": f"page_{last}" if more else None}
        return {"data": entries, "has_more": more, **cursors}

    def deleted(self, file_id: str) -> Json:
        return {"id": file_id, "type": "file_deleted"}


def _rfc_3339(seconds: int) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
