"""What a provider's batch API must provide, and the HTTP client that each is given. All of it blocks."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from tempfile import TemporaryFile
from types import MappingProxyType

import httpx2

from gateway.providers.batches import Answer, Submission, Undecided
from gateway.providers.pool import Pool, proxy_for
from gateway.providers.provider import Provider
from translators.errors import ProviderFailure
from translators.items import Json
from translators.json_text import loads_exact
from translators.wires.errors import provider_error
from translators.wires.reader import MAX_REPLY_VALUES, SHAPE_ERRORS

TIMEOUT = 120
CLOCK_SKEW = 600  # A provider's time for a batch is within this many seconds of ours.
# The SDKs take other headers from the environment, so only these of theirs are sent.
_SDK_HEADERS = ("host", "accept", "content-", "transfer-encoding", "x-goog-upload-")


class BatchApi(ABC):
    headers: Mapping[str, str] = MappingProxyType({})  # The wire's own, beside the provider's.

    def __init__(self, provider: Provider, pool: Pool) -> None:
        self.base_url = provider.endpoint.base_url
        self.provider = provider
        self.ssl_context = pool.ssl_context()
        self.http = httpx2.Client(
            verify=self.ssl_context,
            proxy=proxy_for(self.base_url),
            trust_env=False,
            timeout=TIMEOUT,
            follow_redirects=True,
            event_hooks={"request": [self._authorise], "response": [self._note_refusal]},
        )
        self._refusal: ProviderFailure | None = None

    @abstractmethod
    def submit(self, submission: Submission) -> str:
        """Returns the provider's id. It is never retried here, since that could make two batches."""

    @abstractmethod
    def find(self, name: str, size: int, submitted_at: float) -> str | None:
        """The id of a submission whose reply was lost, or None if it never arrived. May raise `Undecided`."""

    @abstractmethod
    def has_ended(self, batch_id: str) -> bool: ...

    @abstractmethod
    def answers(self, batch_id: str) -> Iterator[Answer]:
        """An answer whose id is empty stands for every request that has no other."""

    @abstractmethod
    def cancel(self, batch_id: str) -> None: ...

    @abstractmethod
    def delete(self, batch_id: str) -> None:
        """Remove what the provider keeps of the requests and their answers."""

    def _authorise(self, request: httpx2.Request) -> None:
        base, url = httpx2.URL(self.base_url), request.url
        if (url.scheme, url.netloc) != (base.scheme, base.netloc):
            raise ProviderFailure("not_the_wire", "its batch API pointed away from its base_url")
        for name in [name for name in request.headers if not name.startswith(_SDK_HEADERS)]:
            del request.headers[name]
        ours = self.provider.headers_with({**self.headers})
        request.headers.update({name: value for name, value in ours.items() if name != "content-type"})

    def _note_refusal(self, response: httpx2.Response) -> None:
        """Each SDK has its own exceptions, so an error is read here, as the wires read it."""
        self._refusal = None
        if response.status_code >= 400:
            body = None
            with suppress(ValueError):
                body = loads_exact(response.read(), MAX_REPLY_VALUES)
            unread = f"it answered {response.status_code}"
            self._refusal = provider_error(body or unread, min(response.status_code, 599))

    @contextmanager
    def failures(self) -> Iterator[None]:
        try:
            yield
        except (ProviderFailure, Undecided):
            raise
        except Exception as error:  # Its text is not quoted, since it may hold an address or a password.
            unknown = ProviderFailure("connection", f"its batch API failed ({type(error).__name__})")
            raise self._refusal or unknown from None

    @contextmanager
    def if_refused(self, undo: Callable[[], object]) -> Iterator[None]:
        """After a 5xx or a timeout nothing is undone, since the provider may have the batch all the same."""
        try:
            yield
        except Exception:
            if (refusal := self._refusal) and refusal.status < 500:
                with suppress(Exception):  # The provider's own retention then applies.
                    undo()
                self._refusal = refusal
            raise

    def download(self, path: str) -> Iterator[Json]:
        with TemporaryFile() as file, self.http.stream("GET", self.base_url + path) as response:
            file.writelines(response.raise_for_status().iter_bytes())
            file.seek(0)
            yield from read_jsonl(file)


def read_jsonl(lines: Iterator[bytes]) -> Iterator[Json]:
    """A line that can't be read costs only its own request, which is then left without an answer."""
    for line in lines:
        with suppress(*SHAPE_ERRORS):
            yield {**loads_exact(line, MAX_REPLY_VALUES)}
