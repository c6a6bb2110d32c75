"""What a surface must provide."""

from collections.abc import Callable
from dataclasses import dataclass, field

from translators.errors import Failure, Warnings
from translators.items import Json
from translators.surfaces.file_api import FileApi
from translators.surfaces.reply import Reply, openai_error
from translators.surfaces.request import ClientRequest, History, HistoryRef
from translators.transcript.packing import Seal


def openai_list(entries: list[Json]) -> Json:
    return {"object": "list", "data": entries}


@dataclass(frozen=True, slots=True)
class Surface:
    path: str
    parse: Callable[[Json, Warnings, Seal, History | None], ClientRequest]
    reply: Callable[[ClientRequest, str, int, Seal], Reply]
    """Makes a reply from the request, the turn's random token, the Unix time and the seal."""
    error: Callable[[Failure], Json] = openai_error
    """Makes the body of a failure that came before there was a reply."""
    find_history: Callable[[Json], HistoryRef | None] = lambda body: None
    """Says what stored history a body names. That is loaded and then given to `parse`."""
    count_path: str = ""
    count_reply: Callable[[int], Json] = lambda tokens: {"input_tokens": tokens}
    """Makes the reply of `count_path`, the route that counts a request's tokens, if there is one."""
    required_limit: str = ""
    """A turn must give its output limit in this field, unless its alias has one. A count need not."""
    variants: tuple["Surface", ...] = ()
    """Its other routes that run a turn, each with its own way to read the request and write the reply."""
    stores: bool = False
    """Its replies are stored unless the client says otherwise. Tool approvals depend on that."""
    carries_rounds: bool = False
    """Its clients send back sealed items, and the ids of the calls that the gateway ran."""
    read_headers: Callable[[ClientRequest, Callable[[str], str]], None] | None = None
    """Reads the headers that are part of a request's meaning, given a way to get each by its name."""
    request_id_header: str = ""
    """Its clients look for the request's id here, and not in `x-request-id`."""
    client_header: bytes = b""
    """Its clients send this header, which tells them apart on `/v1/models` and `/v1/files`."""
    model_entry: Callable[[Json], Json] = lambda model: model
    """Rewrites OpenAI's entry for a model."""
    model_list: Callable[[list[Json]], Json] = openai_list
    files: FileApi = field(default_factory=FileApi)

    @property
    def name(self) -> str:
        """Its name in records, which its variants share."""
        return self.path.split("/")[1]
