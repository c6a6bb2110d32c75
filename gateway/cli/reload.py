import os
import sys
from argparse import Namespace
from pathlib import Path

import httpx

from gateway.cli.admin import print_json

_TIMEOUT = 120  # A reload runs the operator's Python files, whose imports can be slow.


def run(args: Namespace, file: Path | None) -> None:
    # The key is not a flag, since other users of the machine can read a command's arguments.
    key = os.environ.get("TURNGATE_KEY", "").strip()
    if not (key and key.isascii() and key.isprintable()):
        sys.exit("turngate: set TURNGATE_KEY to the secret of a key with 'manage: true'")
    url = f"{args.address.rstrip('/')}/admin/reload"
    try:
        response = httpx.post(url, headers={"authorization": f"Bearer {key}"}, timeout=_TIMEOUT)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        sys.exit(f"turngate: the gateway can't be reached: {str(error) or type(error).__name__}")
    try:
        if not response.is_success:
            sys.exit(f"turngate: {response.json()['error']['message']}")
        print_json(response.json())
    except (ValueError, KeyError, TypeError):
        sys.exit(f"turngate: the answer, with status {response.status_code}, is not a gateway's")
