"""Stands in for the gateway's connections, so that respx or any httpx transport can be the provider."""

import httpx

from gateway.providers.pool import Pool
from gateway.providers.transport import Response


class MockPool(Pool):
    def __init__(self, transport):
        super().__init__()
        self._mock = transport

    def transport(self, url, direct=False):
        return self

    async def post(self, url, headers, body):
        return await self.request("POST", url, headers, body)

    async def request(self, method, url, headers, body=None, tls_name=None):
        try:
            reply = await self._mock.handle_async_request(
                httpx.Request(method, url, headers=headers, content=body)
            )
        except httpx.HTTPError as error:
            raise ConnectionError from error
        return Response(reply.status_code, reply.headers, _Content(reply))


class _Content:
    def __init__(self, reply):
        self._chunks = reply.aiter_bytes()

    async def readany(self):
        try:
            return await anext(self._chunks, b"")
        except httpx.HTTPError as error:
            raise ConnectionError from error

    def at_eof(self):
        return False

    def exception(self):
        return None
