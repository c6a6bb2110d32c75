"""Imports the operator's Python files: once for each source, however many settings name the file."""

import importlib
import sys
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from hashlib import sha256
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import find_spec, module_from_spec, spec_from_loader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from gateway.tools.base import ToolLoadError

_sources: dict[Path, bytes] = {}  # These are what is imported, whatever the files hold by then.
_modules: dict[Path, ModuleType] = {}


class _Raised(ToolLoadError):
    def __init__(self, label: str, place: str, error: BaseException) -> None:
        summary = f"{place}: {type(error).__name__}"
        super().__init__(label, f"{summary}: {error}")
        # Python writes these errors itself, and they quote only names.
        harmless = isinstance(error, ImportError | NameError | AttributeError) and error.name
        self.discreet = self.message if harmless else f"{summary} (`turngate check` shows its message)"


def discreetly(error: BaseException) -> str:
    """An error's text without the message of the operator's own exception, which may quote a secret."""
    cause: BaseException | None = error
    while cause:
        if isinstance(cause, _Raised):
            return str(error).replace(cause.message, cause.discreet)
        cause = cause.__context__
    return str(error)


def load_module(label: str, path: Path) -> ModuleType:
    path = path.resolve()
    if module := _modules.get(path):
        return module
    try:
        source = _sources[path] if path in _sources else _sources.setdefault(path, path.read_bytes())
        module = _import(path)
    except SyntaxError as error:
        place = f"{error.filename or path}:{error.lineno}"
        raise ToolLoadError(label, f"{place}: SyntaxError: {error.msg}") from error
    except (Exception, SystemExit) as error:
        lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)]
        raise _Raised(label, f"{path}:{lines[-1]}" if lines else str(path), error) from error
    if _sources.get(path) is source:  # A reload may have given up on this import while it ran.
        _modules[path] = module
    return module


def use_sources(sources: Mapping[Path, bytes], former: Iterable[Path] = ()) -> Callable[[], None]:
    """Import these sources from now on, and forget the other `former` files. Returns what undoes this.

    A file whose source is the same keeps its module, and so its state.
    """
    changed = [path for path in {*sources, *former} if _sources.get(path) != sources.get(path)]
    old_sources = {path: _sources[path] for path in changed if path in _sources}
    old_modules = {path: _modules[path] for path in changed if path in _modules}
    old_imports = _forget(changed)
    _sources.update({path: sources[path] for path in changed if path in sources})

    def undo() -> None:
        _forget(changed)
        _sources.update(old_sources)
        _modules.update(old_modules)
        sys.modules.update(old_imports)

    return undo


def _forget(paths: list[Path]) -> dict[str, ModuleType]:
    """Returns the entries that it took from `sys.modules`."""
    imports = {}
    for path in paths:
        _sources.pop(path, None)
        _modules.pop(path, None)
        for name in (path.stem, _private_name(path)):
            if getattr(sys.modules.get(name), "__file__", None) == str(path):
                imports[name] = sys.modules.pop(name)
    return imports


def _private_name(path: Path) -> str:
    return f"turngate_file_{sha256(bytes(path)).hexdigest()[:12]}"


def _import(path: Path) -> ModuleType:
    if str(path.parent) not in sys.path:
        # The folder goes last, so that a file in it can't shadow what the gateway imports.
        sys.path.append(str(path.parent))
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(sys.meta_path.index(PathFinder), _Finder)
    importlib.invalidate_caches()
    found = find_spec(path.stem) if path.stem.isidentifier() else None
    # Under its ordinary name, the module shares its state with other files that import it.
    name = path.stem if found and found.origin == str(path) else _private_name(path)
    if name in sys.modules:
        return sys.modules[name]
    loader = _Loader(name, str(path))
    spec = spec_from_loader(name, loader)
    assert spec is not None
    # Dataclasses and pydantic look a module up by its name.
    module = sys.modules[name] = module_from_spec(spec)
    try:
        loader.exec_module(module)
    except BaseException:
        if sys.modules.get(name) is module:
            del sys.modules[name]
        raise
    return module


class _Loader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        """Python's bytecode cache is left out too, since it misses a second edit within one second."""
        return self.source_to_code(_sources[Path(self.path)], self.path)


class _Finder:
    """Gives a file that another of the operator's files imports the same source as `load_module` would."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None = None, target: Any = None) -> ModuleSpec | None:
        if path is None and any(file.stem == name for file in [*_sources]):
            spec = PathFinder.find_spec(name)
            if spec and spec.origin and Path(spec.origin) in _sources:
                spec.loader = _Loader(name, spec.origin)
                return spec
        return None
