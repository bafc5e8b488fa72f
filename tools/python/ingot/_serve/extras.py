"""Names the extra of the package that brings a missing library."""

import importlib.util

from .._native import Error


def require(extra: str, job: str, *modules: str) -> None:
    if missing := [name for name in modules if importlib.util.find_spec(name) is None]:
        raise Error(f"{job} needs {' and '.join(missing)}; install with: pip install 'ingot[{extra}]'")


def require_compiler() -> None:
    if importlib.util.find_spec("ingot._compiler") is None:
        raise Error("this ingot package was built without its compiler, so it only loads and runs artifacts")
