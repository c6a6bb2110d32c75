"""Fuzz each target in turn, and fail if any of them crashes or hangs."""

import argparse
import subprocess
import sys
from pathlib import Path

from fuzz import CACHE, ROOT, environment
from fuzz.targets import TARGETS

_SECONDS_PER_INPUT = 10  # Instrumented code is about ten times slower than usual.
_MAX_INPUT = 32_768


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m fuzz", description=__doc__)
    parser.add_argument("target", nargs="?", choices=TARGETS, help="by default, all of them")
    parser.add_argument("--seconds", type=int, default=600, help="for each target (default: 600)")
    parser.add_argument("--replay", type=Path, metavar="FILE", help="run one saved input, without atheris")
    args = parser.parse_args()
    if args.seconds < 1:
        parser.error("--seconds must be at least 1")
    if args.replay:
        if not (args.target and args.replay.is_file()):
            parser.error("--replay needs a target and a file")
        TARGETS[args.target].run(args.replay.read_bytes())
        return
    python = environment.install()
    names = [args.target] if args.target else list(TARGETS)
    if failed := [name for name in names if not _passes(python, name, args.seconds)]:
        sys.exit(f"Failed: {', '.join(failed)}. The inputs are in {CACHE / 'crashes'}.")
    print(f"No crash or hang in {args.seconds} s each of: {', '.join(names)}.")


def _passes(python: Path, name: str, seconds: int) -> bool:
    corpus, crashes = CACHE / "corpus" / name, CACHE / "crashes"
    corpus.mkdir(parents=True, exist_ok=True)
    crashes.mkdir(exist_ok=True)
    flags = {
        "max_total_time": seconds,
        "timeout": _SECONDS_PER_INPUT,
        "max_len": _MAX_INPUT,
        "len_control": 0,  # By default inputs may grow only slowly, which suits bytes and not whole fields.
        "artifact_prefix": crashes / f"{name}-",
        "print_final_stats": 1,
    }
    options = [f"-{flag}={value}" for flag, value in flags.items()]
    return subprocess.run([python, "-m", "fuzz.worker", name, corpus, *options], cwd=ROOT).returncode == 0


if __name__ == "__main__":
    main()
