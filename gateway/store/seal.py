"""Seal transcript items into `encrypted_content`, which only the key that received them can use.

A blob is "tg1." and the base64 of: salt (16 bytes), nonce (12), AES-256-GCM ciphertext of packed items.
"""

import hmac
import os
import time
from base64 import urlsafe_b64decode, urlsafe_b64encode
from secrets import token_urlsafe
from typing import TYPE_CHECKING

import orjson

from gateway import store
from gateway.store.database import Database, StoreFailure
from translators.items import Item
from translators.transcript.packing import pack, unpack

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

_MARK = "tg1."


class KeyedSeal:
    def __init__(self, secrets: list[str], key_name: str | None) -> None:
        """The first secret seals, and any opens."""
        self._secrets = secrets
        self._owner = orjson.dumps(key_name)

    def close(self, items: list[Item]) -> str:
        salt, nonce = os.urandom(16), os.urandom(12)
        sealed = _cipher(self._secrets[0], salt).encrypt(nonce, orjson.dumps(pack(items)), self._owner)
        return _MARK + urlsafe_b64encode(salt + nonce + sealed).decode()

    def open(self, blob: str) -> list[Item] | None:
        from cryptography.exceptions import InvalidTag

        for secret in self._secrets if blob.startswith(_MARK) else ():
            try:
                raw = urlsafe_b64decode(blob.removeprefix(_MARK))
                salt, nonce, sealed = raw[:16], raw[16:28], raw[28:]
                return unpack(orjson.loads(_cipher(secret, salt).decrypt(nonce, sealed, self._owner)))
            except (InvalidTag, ValueError):
                continue
        return None


NO_SEAL = KeyedSeal([], None)  # This is for a request that carries nothing sealed. It opens nothing.


def _cipher(secret: str, salt: bytes) -> "AESGCM":
    """Derive a key for each blob, so that AES-GCM's limit on messages under one key is never reached."""
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    return AESGCM(hmac.digest(secret.encode(), salt, "sha256"))


class Keyring:
    """The configured secrets, or else the one that the store generated."""

    def __init__(self, database: Database) -> None:
        self._secrets: list[str] = []
        self._database = database
        # This secret seals while the store is unavailable. What it seals opens only in this process.
        self._temporary = [token_urlsafe(32)]
        self._retry_at = 0.0

    async def seal(self, configured: list[str], key_name: str | None) -> KeyedSeal:
        if not (configured or self._secrets) and time.monotonic() >= self._retry_at:
            try:
                stored = await self._database.read(store.keys.seal_key)
                stored = stored or await self._database.write(store.keys.make_seal_key)
                self._secrets = [stored, *self._temporary]
            except StoreFailure:
                self._retry_at = time.monotonic() + 30
        return KeyedSeal(configured or self._secrets or self._temporary, key_name)
