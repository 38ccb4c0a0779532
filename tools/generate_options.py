"""Writes the Python types and the manual's tables of options, from their declarations in Rust."""

import json
import subprocess
import sys
import textwrap
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from inferna import _native
from inferna._specs import EMBEDDING, IMAGE, SPEECH, SUBTITLE, TEXT, OptionSpec, read_specs
from inferna.agents._agent import _RESERVED

ROOT = Path(__file__).parents[1]
NOTICE = "Written by `make generate` from the declarations in Rust. Do not edit."

_SCALARS = {
    "bool": "bool",
    "integer": "int",
    "number": "float",
    "text": "str",
    "path": "StrPath",
    "json": "object",
}
_CPU = {name: TEXT.load[name] for name in TEXT.load if name in SPEECH.load}
_AGENT = {name: TEXT.call[name] for name in TEXT.call if name not in {"tools", *_RESERVED}}
_KEYWORDS = [
    ("GenerationOptions", "how to generate one reply", TEXT.call),
    ("AgentGenerationOptions", "how an agent generates", _AGENT),
    ("LoadOptions", "how to load a text model", TEXT.load),
    ("CpuOptions", "where any model but an image model computes", _CPU),
    ("EmbedOptions", "how to embed", EMBEDDING.call),
    ("EncoderOptions", "how to load an embedder or a reranker", EMBEDDING.load),
    ("TranscribeOptions", "how to transcribe audio", SPEECH.call),
    ("SubtitleOptions", "how long a subtitle may be", SUBTITLE),
    ("SpeechLoadOptions", "how to load a Whisper model or a GGUF voice", SPEECH.load),
    ("DrawOptions", "how to generate an image or a video", IMAGE.call),
    ("ImageLoadOptions", "how to load an image or video model", IMAGE.load),
]
_DATACLASSES = [
    ("TextFields", "", TEXT.call | TEXT.load),
    ("TranscribeFields", ", slots=True", SPEECH.call),
    ("ImageLoadFields", ", slots=True", IMAGE.load),
]
_TABLES = [
    ("Generation", "An `LLM` and its calls, `inferna gen`, and the text routes.", TEXT.call),
    ("Loading a text model", "`LLM`, and the commands that load one.", TEXT.load),
    ("Embedding", "An `Embedder` and its calls, and `/v1/embeddings`.", EMBEDDING.call),
    ("Loading an embedding model", "`Embedder`, `Reranker` and `inferna embed`.", EMBEDDING.load),
    ("Transcription", "A `Transcriber` and its calls, and the audio routes.", SPEECH.call),
    ("Subtitles", "`to_srt`, `to_vtt` and `save`, and the audio routes.", SUBTITLE),
    ("Loading a speech model", "`Transcriber`, and `Voice` with a GGUF model.", SPEECH.load),
    ("Image generation", "An `SDContext` and its calls, and the image routes.", IMAGE.call),
    ("Loading an image model", "`SDContext` and `inferna sd`.", IMAGE.load),
    (
        "Server",
        "`inferna serve`, its TOML file, and `ServerConfig`.",
        read_specs(json.loads(_native.server_specs())),
    ),
]
_INTRODUCTION = """\
# Options

An option has one name in Python, Rust, a TOML file and an HTTP request. Its flag is that name with
dashes, as in `--top-p`, and `--no-` before it turns off a switch that would be on.

An option that a call leaves out, or sets to `None`, takes the value given when the model was
loaded, then the one in the model's own files, and then the default below. A value that is out of
range, or a name that is unknown, is refused.
"""


def _annotate(value_type: dict[str, Any]) -> str:
    match value_type:
        case {"kind": "word", "of": words}:
            return f"Literal{json.dumps(words)}"
        case {"kind": "list", "of": item}:
            return f"Sequence[{_annotate(item)}]"
        case {"kind": "map", "of": [key, item]}:
            # A mapping's keys are invariant, so that no dict would match a union of them.
            keys = "Any" if key["kind"] == "path" else _annotate(key)
            return f"Mapping[{keys}, {_annotate(item)}]"
    return _SCALARS[value_type["kind"]]


def annotation(spec: OptionSpec) -> str:
    forms = [spec.python_type or _annotate(spec.value_type)]
    if spec.one_or_more:
        inner = spec.value_type["of"]
        one = _annotate(inner[0] if isinstance(inner, list) else inner)
        forms = [one, f"Sequence[{one}]", *forms]
    if spec.count_sets:
        forms.append("int")
    return " | ".join(dict.fromkeys(forms))


def _fields(specs: Iterable[OptionSpec], default: str, reply_type: str) -> Iterator[str]:
    for spec in specs:
        hint = annotation(spec).replace("type[object]", f"type[{reply_type}]")
        others = dict.fromkeys(spec.aliases, f"Another name for `{spec.name}`.")
        for name, text in ({spec.name: spec.help} | others).items():
            yield f"    {name}: {hint} | None{default}"
            docstring = '"""' + text.replace("\\", "\\\\") + '"""'
            yield textwrap.fill(docstring, 100, initial_indent=" " * 4, subsequent_indent=" " * 4)


def python_types() -> str:
    lines = [
        f'"""{NOTICE}"""',
        "",
        "from collections.abc import Callable, Mapping, Sequence",
        "from dataclasses import dataclass",
        "from os import PathLike",
        "from typing import Any, Generic, Literal, TypeAlias, TypedDict",
        "",
        "from typing_extensions import TypeVar",
        "",
        "StrPath: TypeAlias = str | PathLike[str]",
        'T = TypeVar("T", default=Any)',
        '"""The type that `response_format` names."""',
    ]
    for name, purpose, specs in _KEYWORDS:
        generic = "Generic[T], " if "response_format" in specs else ""
        lines.append(f"class {name}(TypedDict, {generic}total=False):")
        lines.append(f'    """Keyword arguments that say {purpose}."""\n')
        lines += _fields(specs.values(), "", "T")
    for name, settings, specs in _DATACLASSES:
        lines += [f"@dataclass(kw_only=True{settings})", f"class {name}:"]
        lines += _fields(specs.values(), " = None", "object")
    ruff = [sys.executable, "-m", "ruff", "format", "-"]
    return subprocess.check_output(ruff, input="\n".join(lines), encoding="utf-8", cwd=ROOT)


def _row(spec: OptionSpec) -> str:
    as_flags = spec.flags[len(spec.aliases) + 1 :]
    others = ", ".join(f"`{name}`" for name in (*spec.aliases, *as_flags))
    default = "" if spec.default in (None, []) else f"`{json.dumps(spec.default)}`"
    values = spec.allowed or _in_words(spec.value_type)
    meaning = spec.doc + (f" Also {others}." if others else "")
    return f"| `{spec.name}` | {values} | {default} | {meaning} |"


def _in_words(value_type: dict[str, Any]) -> str:
    words = {"bool": "true or false", "integer": "whole number", "json": "JSON", "map": "mapping"}
    return str(words.get(value_type["kind"], value_type["kind"]))


def manual_page() -> str:
    lines = [f"<!-- {NOTICE} -->\n", _INTRODUCTION]
    for title, takers, specs in _TABLES:
        lines += [f"## {title}\n", f"{takers}\n", "| Option | Values | Default | Meaning |"]
        lines += ["|---|---|---|---|", *map(_row, specs.values()), ""]
    return "\n".join(lines)


def files() -> dict[Path, str]:
    return {
        ROOT / "python/inferna/_option_types.py": python_types(),
        ROOT / "docs/options.md": manual_page(),
    }


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text, encoding="utf-8")
