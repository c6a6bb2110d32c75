"""One HTTP try of a relayed request."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from math import inf
from typing import BinaryIO
from urllib.parse import quote

from gateway.config.schema import TurnConfig
from gateway.providers.attempt import Attempt, Watchdog, note_headers
from gateway.providers.catalog import Route
from gateway.providers.transport import NETWORK_ERRORS
from translators.errors import ProviderFailure, Unsupported
from translators.relayed.reply import ReplyReader, Whole
from translators.relayed.routes import RelayedRoute

# A part has a name, and then a filename, content and content type. A plain field has only content.
Part = tuple[str, tuple[str | None, BinaryIO | bytes, str | None]]
Content = tuple[bytes | AsyncIterator[bytes], dict[str, str]]  # This is a body and its headers.
_NOT_SERVED = (404, 405, 501)


class FormEncoder:
    """Encodes a form once for each attempt, and reads its files off the event loop."""

    def __init__(self) -> None:
        # With one thread, a read that a failed attempt left running can't move the next one's place.
        self._thread = ThreadPoolExecutor(1, "upload")

    async def encode(self, parts: list[Part]) -> Content:
        import httpx

        loop = asyncio.get_running_loop()
        form = await loop.run_in_executor(self._thread, lambda: httpx.Request("POST", "/", files=parts))
        assert isinstance(form.stream, httpx.SyncByteStream)
        chunks = iter(form.stream)

        async def read() -> AsyncIterator[bytes]:
            while (chunk := await loop.run_in_executor(self._thread, next, chunks, None)) is not None:
                yield chunk

        return read(), dict(form.headers)

    def close(self) -> None:
        self._thread.shutdown(wait=False)


async def run_relay(
    attempt: Attempt,
    relayed: RelayedRoute,
    content: Content,
    reader: ReplyReader,
    limits: TurnConfig,
    streams: bool,
    forward: Callable[[bytes], Awaitable[None]],
) -> Whole | bytes:
    """Returns what `reader` holds at the end. `forward` is given each earlier piece of a streamed reply."""
    route = attempt.route
    try:
        async with asyncio.timeout(None) as scope:
            watchdog, response = Watchdog(scope, limits, streams, attempt.has_fallback), None
            try:
                response = await route.provider.post(_address(route, relayed), *content)
                content_type = note_headers(response, attempt)
                if response.status in _NOT_SERVED:
                    # This is not held against the target, which may serve other routes well.
                    why = f"its provider answered {response.status}"
                    raise Unsupported("model", f"{route.name} does not serve /v1{relayed.path}: {why}.")
                if response.status != 200:
                    raise await route.provider.refusal(response)
                reader.begin(content_type)
                while chunk := await response.content.readany():
                    if piece := reader.feed(chunk):
                        attempt.first_output = attempt.first_output or watchdog.loop.time()
                        watchdog.progress = watchdog.first = inf
                        await forward(piece)
                        watchdog.progress = watchdog.loop.time()
                    if reader.done:
                        watchdog.linger()
            finally:
                watchdog.timer.cancel()
                if response is not None:
                    response.release()
    except NETWORK_ERRORS:  # TimeoutError is one.
        if not reader.done:
            raise ProviderFailure(*watchdog.expired or ("cut", "the reply was cut short")) from None
    ending = reader.close()
    attempt.first_output = attempt.first_output or watchdog.loop.time()
    return ending


def _address(route: Route, relayed: RelayedRoute) -> str:
    endpoint = route.provider.endpoint
    if relayed.by_deployment and (version := endpoint.facts.get("deployment_api_version")):
        root, deployment = endpoint.base_url.removesuffix("/v1"), quote(route.target.model, safe="")
        return f"{root}/deployments/{deployment}{relayed.path}?api-version={version}"
    return endpoint.base_url + relayed.path
