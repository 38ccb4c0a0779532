"""Lists the public API. Run as a module, it writes the snapshot."""

import argparse
import importlib
import inspect
import pkgutil
import tempfile
from pathlib import Path

import inferna
from inferna.cli import _parser

from . import DATA, bindings, rustdoc, servers, tiny

SNAPSHOT = DATA / "surface.txt"


def arguments(name, function):
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return
    for index, p in enumerate(p for p in parameters if p.name not in ("self", "cls")):
        place = f" at {index}" if p.kind <= p.POSITIONAL_OR_KEYWORD else ""
        if p.kind == p.VAR_KEYWORD:
            yield f"{name}(**)"
        elif not p.name.startswith("_"):
            yield f"{name}({p.name}{place}{'' if p.default is p.empty else ', optional'})"


def members(name, kind):
    ours = [base for base in kind.__mro__ if base.__module__.startswith("inferna")]
    fields = {field for base in ours for field in [*vars(base), *inspect.get_annotations(base)]}
    for field in fields:
        if field == "__call__" or not field.startswith(("_", "model_config")):
            yield f"{name}.{field}"
            if inspect.isroutine(value := getattr(kind, field, None)):
                yield from arguments(f"{name}.{field}", value)


def python_api():
    found = [module.name for module in pkgutil.walk_packages(inferna.__path__, "inferna.")]
    seen = {}
    for path in ["inferna", *(m for m in found if "._" not in m.replace("._internal.", "."))]:
        module = importlib.import_module(path)
        for key in getattr(module, "__all__", ()):
            name, value = f"{path}.{key}", getattr(module, key)
            yield name
            # A name that is exported twice is described under the first.
            if not callable(value) or seen.setdefault(id(value), name) != name:
                continue
            if inspect.isclass(value):
                yield from members(name, value)
                value = value.__init__
            if getattr(value, "__module__", "").startswith("inferna"):
                yield from arguments(name, value)


def flags(command, parser):
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, inner in action.choices.items():
                yield from flags(f"{command} {name}", inner)
        else:
            yield from (f"{command} {flag}" for flag in action.option_strings or [action.dest])


def served(model):
    with servers.serve(model) as client:
        for path, methods in client.get("/openapi.json").json()["paths"].items():
            yield from (f"{method.upper()} {path}" for method in methods)


def outside_rust(model):
    return {*python_api(), *flags("inferna", _parser()), *served(model), *bindings.public_api()}


def read_snapshot():
    return SNAPSHOT.read_text("utf-8").splitlines()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        lines = outside_rust(tiny.random_model(Path(folder, "tiny.gguf")))
    lines |= set(rustdoc.public_api())
    SNAPSHOT.write_text("".join(f"{line}\n" for line in sorted(lines)), "utf-8")
