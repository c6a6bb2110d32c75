"""atheris, in an environment of its own that also sees the project's locked packages."""

import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

from fuzz import CACHE

VERSION = "3.0.0"
_HOME = CACHE / "atheris"


def install() -> Path:
    """Return the environment's interpreter."""
    python, stamp = _HOME / "bin" / "python", _HOME / f"installed-{VERSION}-{sys.implementation.cache_tag}"
    if not stamp.exists():
        print(f"Installing atheris {VERSION} in {_HOME}", file=sys.stderr)
        venv.create(_HOME, clear=True, with_pip=True)
        command = [str(python), "-m", "pip", "install", "--quiet", f"atheris=={VERSION}"]
        if subprocess.run(command, timeout=1800).returncode:
            sys.exit("atheris could not be installed. Where it has no wheel, building it needs clang.")
        stamp.touch()
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(_HOME)}))
    (packages / "turngate.pth").write_text(sysconfig.get_path("purelib"))
    return python
