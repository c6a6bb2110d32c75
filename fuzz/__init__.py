"""Coverage-guided fuzzing of the parsers that we wrote. Only `worker.py` needs atheris."""

from pathlib import Path

ROOT = Path(__file__).parent.parent
CACHE = ROOT / ".cache" / "fuzz"
