"""Keeps results in benches/results, and makes the manual's tables and its chart from them."""

import csv
import re
from html import escape
from pathlib import Path
from typing import NamedTuple

_RESULTS = Path(__file__).with_name("results")
_DOCS = Path(__file__).parents[1] / "docs"
_CHARTED = "zen4"
_TABLE = re.compile(r"(<!-- benches/results/(\w+)\.csv -->\n\n)(?:\|.*\n)*")
_LEFT, _WIDTH, _ROW = 330, 380, 24


class Result(NamedTuple):
    """One workload on one model, as it is shown."""

    model: str
    workload: str
    unit: str
    inferna: str
    peer: str
    speed: str


class Race(NamedTuple):
    """Tokens a second for one workload of `benches.models`, and 0 for a peer that did not run."""

    model: str
    workload: str
    inferna: float
    llama_server: float
    ik: float
    openvino: float
    bandwidth_percent: float


def _rows(name: str) -> list[list[str]]:
    path = _RESULTS / f"{name}.csv"
    return [*csv.reader(path.read_text(encoding="utf-8").splitlines())][1:] if path.exists() else []


def load(machine: str) -> list[Result]:
    return [Result(*row) for row in _rows(machine)]


def races() -> list[Race]:
    return [Race(model, job, *map(float, rates)) for model, job, *rates in _rows("models")]


def save(name: str, result: Result | Race) -> None:
    """Replaces the file's earlier result for that model and workload."""
    latest = {(row[0], row[1]): row for row in [*_rows(name), list(map(str, result))]}
    with (_RESULTS / f"{name}.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([result._fields, *latest.values()])


def table(results: list[Result]) -> str:
    rows = (
        f"| `{r.workload}` | `{r.model}` | {r.inferna} {r.unit} | {r.peer} {r.unit} "
        f"| {r.speed}\N{MULTIPLICATION SIGN} |\n"
        for r in results
    )
    header = "| Workload | Model | inferna | Peer, best | Speed |\n|---|---|---|---|---|\n"
    return header + "".join(rows)


def chart(results: list[Result]) -> str:
    ratios = {f"{r.workload}, {r.model}": float(r.speed) for r in results}
    scale, height = _WIDTH / max(ratios.values()), _ROW * (len(ratios) + 2)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 760 {height}" width="760" '
        'font-family="sans-serif" font-size="13" fill="#222">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        f'<text x="{_LEFT + scale:.0f}" y="16" text-anchor="middle">the peer at its best</text>',
    ]
    for index, (name, ratio) in enumerate(ratios.items(), 1):
        y, length = _ROW * index + 6, round(ratio * scale)
        parts += [
            f'<text x="{_LEFT - 8}" y="{y + 13}" text-anchor="end">{escape(name)}</text>',
            f'<rect x="{_LEFT}" y="{y}" width="{length}" height="17" fill="#d9642c"/>',
            f'<text x="{_LEFT + length + 6}" y="{y + 13}">{ratio:.2f}&#215;</text>',
        ]
    parts.append(f'<path d="M{_LEFT + scale:.0f} 22V{height - 14}" stroke="#222"/></svg>\n')
    return "\n".join(parts)


def files() -> dict[Path, str]:
    """A table follows a comment that names its results."""
    page = (_DOCS / "performance.md").read_text(encoding="utf-8")
    return {
        _DOCS / "performance.md": _TABLE.sub(lambda m: m[1] + table(load(m[2])), page),
        _DOCS / "speed.svg": chart(load(_CHARTED)),
    }


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text, encoding="utf-8")
