"""What hostile rules cost to compile, and how fast GBNF is beside llama-server's."""

import argparse
import json
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import inferna
from inferna.models import resolve_model

from . import peer
from .workloads import user

Schema = dict[str, Any]


def _lines(count: int, line: str) -> str:
    return "".join(line.format(n=n, next=n + 1) + "\n" for n in range(count))


def _object(values: Iterable[Schema], **more: object) -> Schema:
    return {"type": "object", "properties": {f"p{n}": v for n, v in enumerate(values)}, **more}


def _chain(count: int, link: Callable[[Schema], Schema]) -> Schema:
    links = {str(n): link({"$ref": f"#/$defs/{n + 1}"}) for n in range(count)}
    return {"$ref": "#/$defs/0", "$defs": links | {str(count): {"type": "null"}}}


def _strings(count: int, pattern: str) -> Schema:
    return _object(
        {"type": "string", "pattern": pattern.replace("N", str(n))} for n in range(count)
    )


_SCHEMAS: dict[str, Callable[[], Schema]] = {
    "optional keys": lambda: _object([{"type": "boolean"}] * 30_000),
    "required keys": lambda: _object([{}] * 30_000, required=[f"p{n}" for n in range(30_000)]),
    "distinct bounds": lambda: _object({"type": "number", "maximum": n / 7} for n in range(9900)),
    "wide bounds": lambda: _object({"minimum": 1e300 + n * 1e290} for n in range(9000)),
    "multiples": lambda: _object({"type": "integer", "multipleOf": n + 2} for n in range(9000)),
    "patterns": lambda: _strings(1500, r"^(?=.*a)(?!.*bN)\w{3,N0}$"),
    "Unicode patterns": lambda: _strings(900, r"^\p{L}{40}N$"),
    "folded patterns": lambda: _strings(900, r"(?i)[\u0001-\u{10ffff}]N"),
    "optional run": lambda: _strings(20, "^N" + "a?b?" * 10_000),
    "look-aheads": lambda: _strings(20, "^" + "".join(f"(?=.*N{n}.{{9}})" for n in range(2000))),
    "enum": lambda: _object([{"enum": [f"{n * 7919:x}-word" for n in range(60_000)]}]),
    "long key": lambda: {"type": "object", "required": ["-" * 1_000_000]},
    "chained $refs": lambda: _chain(4900, lambda rest: _object([rest], required=["p0"])),
    "doubling": lambda: _chain(
        2400, lambda rest: {"allOf": [_object([rest]), _object([rest] * 2)]}
    ),
    "products": lambda: {
        "allOf": [{"anyOf": [{"required": [f"{n}.{k}"]} for k in range(100)]} for n in range(90)]
    },
    "oneOf": lambda: _object([{}] * 300, oneOf=[{"required": [f"p{n}"]} for n in range(300)]),
    "branches": lambda: {"anyOf": [_object([{"const": n}]) for n in range(4900)]},
    "conditions": lambda: _object(
        [{}] * 4000, dependentRequired={f"p{n}": ["p0"] for n in range(3000)}
    ),
    "tuple": lambda: {"type": "array", "prefixItems": [{}] * 49_000},
    "long const": lambda: _object([{"const": [0] * 99_000, "minItems": 1}]),
}
_GRAMMARS: dict[str, Callable[[], str]] = {
    "GBNF chain": lambda: (
        "root ::= r0\n" + _lines(14_900, 'r{n} ::= "a" r{next} | "b"') + "r14900 ::= root"
    ),
    "GBNF doubling": lambda: (
        "root ::= r0\n" + _lines(60, "r{n} ::= r{next} r{next}") + 'r60 ::= "a"?'
    ),
    "GBNF nesting": lambda: (
        "root ::= r0\n" + _lines(9000, 'r{n} ::= r{next}* "x"') + 'r9000 ::= "a"'
    ),
    "GBNF words": lambda: "root ::= " + " | ".join(f'"{n * 7919:x} word"' for n in range(50_000)),
    "GBNF run": lambda: "root ::= " + '"a"? ' * 9000,
    "GBNF repeats": lambda: 'root ::= (("a"{9999} "b"){9999} "c"){9999}',
    "GBNF ambiguity": lambda: "root ::= root root root | root root | .",
    "GBNF tokens": lambda: "root ::= " + " ".join(f"!<[{n}]>" for n in range(4000)),
    "Lark chain": lambda: "start: r0\n" + _lines(14_900, "r{n}: r{next}?") + 'r14900: "a"',
    "Lark terminals": lambda: "start: T0\n" + _lines(900, 'T{n}: T{next}* "x"') + 'T900: "a"',
    "Lark row": lambda: 'x: "a"?\nstart: ' + "x " * 19_900,
    "Lark options": lambda: "start: (" + " | ".join(f'"{n}"' for n in range(19_900)) + ")*",
    "Lark counts": lambda: "start: " + '"a"{1,999999999} ' * 9000,
    "Lark schemas": lambda: "start: " + "%json {} " * 19_900,
    "Lark substrings": lambda: (
        'start: %regex {"substring_chars": "' + "".join(map(str, range(12_000))) + '"}'
    ),
}
_PATTERNS: dict[str, Callable[[], str]] = {
    "regex run": lambda: "a?b?" * 74_000,
    "regex classes": lambda: r"\w\p{L}" * 4000,
    "regex forced": lambda: "(" + "".join(map(chr, range(192, 400))) + "abcdefghij){999999999}",
    "regex states": lambda: "(.*a.{30}){50}",
}
_HOSTILE: dict[str, Callable[[], dict[str, Any]]] = {
    **{name: lambda make=make: {"response_format": make()} for name, make in _SCHEMAS.items()},
    **{
        f"tool: {name}": lambda make=make: {
            "tools": [
                {"name": "f", "parameters": _object([make()]) | {"$defs": make().get("$defs", {})}}
            ]
        }
        for name, make in _SCHEMAS.items()
    },
    "512 tools": lambda: {
        "tools": [{"name": f"f{n}", "parameters": _strings(25, rf"^{n}\wN$")} for n in range(512)]
    },
    **{name: lambda make=make: {"grammar": make()} for name, make in _GRAMMARS.items()},
    **{name: lambda make=make: {"regex": make()} for name, make in _PATTERNS.items()},
}

_JSON = r"""
root ::= "[" ws value ("," ws value){20,} "]"
value ::= object | array | string | number | ("true" | "false" | "null") ws
object ::= "{" ws (string ":" ws value ("," ws string ":" ws value)*)? "}" ws
array ::= "[" ws (value ("," ws value)*)? "]" ws
string ::= "\"" ([^"\\\x00-\x1f] | "\\" ["\\/bfnrt])* "\"" ws
number ::= "-"? [0-9]{1,9} ("." [0-9]{1,9})? ws
ws ::= " "?
"""
_RECORDS = r"""
root ::= ("Name of the town: " [A-Z] [a-z]{2,12} "\nNumber of people: " [1-9] [0-9]{2,5} "\n"){40}
"""
_NESTED = r"""
root ::= text "\x01"
text ::= (word | " " | "(" text ")")+
word ::= [^ ()\x00-\x1f]+
"""
_SPEEDS = {"json": _JSON, "records": _RECORDS, "ambiguous": _NESTED}
_TOKENS = 128


def _peak_mb() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def _compile_one(file: Path, name: str) -> None:
    """Counting tokens compiles the rule, and this template leaves the tools out of the prompt."""
    template = "{% for t in tools or [] %}{{ t.function.description }}{% endfor %}"
    template += "{% for m in messages %}{{ m.content }}{% for c in m.tool_calls or [] %}"
    template += "<tool_call>\n{{ c.function | tojson }}\n</tool_call>{% endfor %}{% endfor %}"
    with inferna.LLM(file, template=template) as llm:
        llm.count_tokens("Hi", regex="a")
        options = _HOSTILE[name]()
        memory, began, outcome = _peak_mb(), time.process_time(), "compiled"
        try:
            llm.count_tokens("Hi", **options)
        except inferna.ContextOverflowError:
            pass
        except inferna.InvalidArgumentError as error:
            outcome = str(error)[:90]
        seconds, memory = time.process_time() - began, _peak_mb() - memory
        print(f"{name:24} {seconds:5.2f} s {memory:4.0f} MB  {outcome}")


def _speed(file: Path, rounds: int) -> None:
    with ExitStack() as stack:
        ours = stack.enter_context(peer.Server(peer.OURS, file, None, ["--no-speculate"]))
        theirs = stack.enter_context(peer.Server(peer.build(), file, None, []))
        for name, grammar in {"none": None, **_SPEEDS}.items():
            rates: list[list[float]] = [[], []]
            for seed in range(rounds):
                request = {
                    "messages": user(f"List {seed + 20} towns."),
                    "max_tokens": _TOKENS,
                    "seed": seed,
                }
                request |= {"grammar": grammar} if grammar else {"ignore_eos": True}
                for server, found in zip((ours, theirs), rates, strict=True):
                    time.sleep(0.2)
                    began = time.perf_counter()
                    _, body = server.request("POST", "/v1/chat/completions", json.dumps(request))
                    tokens = json.loads(body)["usage"]["completion_tokens"]
                    found.append(tokens / (time.perf_counter() - began))
            a, b = map(statistics.median, rates)
            print(
                f"{name:10} inferna {a:6.1f}, llama-server {b:6.1f} tokens/s: {a / b:.2f}x",
                flush=True,
            )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benches.rules", description=__doc__)
    parser.add_argument("what", choices=["limits", "gbnf"])
    parser.add_argument("-m", "--model", default="smollm2:135m")
    parser.add_argument("-r", "--rounds", type=int, default=5)
    parser.add_argument("--only", choices=_HOSTILE, metavar="RULE", help="one of the hostile rules")
    args = parser.parse_args()
    file = resolve_model(args.model)
    if args.what == "gbnf":
        _speed(file, args.rounds)
    elif args.only:
        _compile_one(file, args.only)
    else:
        # A process for each, since its peak of memory never falls.
        for name in _HOSTILE:
            command = ["-m", "benches.rules", "limits", "-m", str(file), "--only", name]
            subprocess.run([sys.executable, *command], check=True)


if __name__ == "__main__":
    main()
