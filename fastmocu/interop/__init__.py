"""Bridges to other libraries. Each submodule is imported on first use."""

import importlib
from types import ModuleType

_SUBMODULES = ("modal", "skactiveml", "sklearn", "torch")


def __getattr__(name: str) -> ModuleType:
    if name in _SUBMODULES:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
