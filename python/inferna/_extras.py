"""Imports a package that only some features need."""

from importlib import import_module
from typing import Any

from .errors import MissingExtraError


def require(module: str, extra: str, purpose: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"{purpose} needs the extra `{extra}`: "
            f'in inferna\'s clone, run pip install ".[{extra}]"'
        ) from error
