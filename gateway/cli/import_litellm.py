import os
import sys
from argparse import Namespace
from functools import partial
from pathlib import Path

import yaml

from gateway.config.errors import ConfigError
from gateway.config.litellm import convert
from gateway.config.load import read_yaml


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


def run(args: Namespace, file: Path | None) -> None:
    try:
        config, left = convert(read_yaml(Path(args.source)))
    except ConfigError as error:
        sys.exit(f"turngate: {args.source}: {error}")
    if "keys" not in config:
        left.append("keys: there are none, so the gateway is open; if you set LITELLM_MASTER_KEY, add it")
    text = yaml.dump(config, Dumper=_Dumper, sort_keys=False, allow_unicode=True)
    if args.output == "-":
        print(text, end="")
    else:
        try:
            # The file can hold keys, so only its owner may read it.
            with open(args.output, "x", encoding="utf-8", opener=partial(os.open, mode=0o600)) as out:
                out.write(text)
        except OSError as error:
            sys.exit(f"turngate: can't write {args.output}: {error.strerror}. Name another with --output.")
        print(f"Wrote {args.output}. Try it with: turngate check --config {args.output}", file=sys.stderr)
    print(
        "Not carried, or changed:" if left else "Everything was carried.", *left, sep="\n  ", file=sys.stderr
    )
