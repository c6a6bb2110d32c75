"""Put off aiohttp's loading of the system's certificates, which is a tenth of the time to start.

aiohttp fills two TLS contexts as it is imported. The gateway brings its own to every request, so only an
operator's Python file may ever use them.
"""

import ssl
from importlib import import_module
from typing import Any


def import_aiohttp() -> None:
    """Call this before any thread has started."""
    ssl.SSLContext.set_default_verify_paths = _fill_at_first_use  # type: ignore[method-assign,assignment]
    try:
        import_module("aiohttp")
    finally:
        del ssl.SSLContext.set_default_verify_paths  # The real method is inherited.


def _fill_at_first_use(context: ssl.SSLContext) -> None:
    def wrap_bio(*args: Any, **options: Any) -> ssl.SSLObject:
        context.set_default_verify_paths()
        vars(context).pop("wrap_bio", None)
        return context.wrap_bio(*args, **options)

    vars(context)["wrap_bio"] = wrap_bio  # An event loop begins every TLS connection with this.
