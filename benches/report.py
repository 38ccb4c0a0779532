"""Keeps results in benches/results, and makes the manual's tables and its chart from them."""

import csv
import re
import statistics
from html import escape
from pathlib import Path
from typing import NamedTuple

_RESULTS = Path(__file__).with_name("results")
_ROOT = Path(__file__).parents[1]
_JOBS = {"one": "One reply", "prompt": "A 350-token prompt", "eight": "Eight at once"}
_TABLE = re.compile(r"(<!-- benches/results/(\w+)\.csv(?:, (\w+))? -->\n\n)(?:\|.*\n)*")
_TIMES = "\N{MULTIPLICATION SIGN}"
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


def races(name: str) -> list[Race]:
    return [Race(model, job, *map(float, rates)) for model, job, *rates in _rows(name)]


def save(name: str, result: Result | Race) -> None:
    """Replaces the file's earlier result for that model and workload."""
    latest = {(row[0], row[1]): row for row in [*_rows(name), list(map(str, result))]}
    with (_RESULTS / f"{name}.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([result._fields, *latest.values()])


def _table(header: list[str], rows: list[list[str]]) -> str:
    lines = [f"| {' | '.join(row)} |\n" for row in [header, *rows]]
    return "".join([lines[0], "|---" * len(header) + "|\n", *lines[1:]])


def _workloads(results: list[Result]) -> str:
    rows = [
        [f"`{job}`", f"`{model}`", f"{ours} {unit}", f"{theirs} {unit}", speed + _TIMES]
        for model, job, unit, ours, theirs, speed in results
    ]
    return _table(["Workload", "Model", "inferna", "Peer, best", "Speed"], rows)


def _headline(results: list[Race]) -> str:
    """Our speed over llama-server's."""
    ratios = {(r.model, r.workload): r.inferna / r.llama_server for r in results}
    models = list(dict.fromkeys(r.model for r in results))
    rows = {model: [ratios[model, job] for job in _JOBS] for model in models}
    rows["Geometric mean"] = [*map(statistics.geometric_mean, zip(*rows.values(), strict=True))]
    shown = [[name, *(f"{ratio:.1f}{_TIMES}" for ratio in row)] for name, row in rows.items()]
    return _table(["Model", *_JOBS.values()], shown)


def _rates(results: list[Race]) -> str:
    rows = [
        [
            r.model,
            f"`{r.workload}`",
            f"{r.inferna}" + (f" ({r.bandwidth_percent:.0f}%)" if r.bandwidth_percent else ""),
            *(
                f"{rate} ({r.inferna / rate:.2f}{_TIMES})" if rate else ""
                for rate in (r.llama_server, r.ik, r.openvino)
            ),
        ]
        for r in results
    ]
    return _table(
        ["Model", "Workload", "inferna", "llama-server", "ik_llama.cpp", "OpenVINO"], rows
    )


def _chart(results: list[Race]) -> str:
    ratios = {
        f"{r.model}: {_JOBS[r.workload].lower()}": r.inferna / r.llama_server for r in results
    }
    scale, height = _WIDTH / max(ratios.values()), _ROW * (len(ratios) + 2)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 760 {height}" width="760" '
        'font-family="sans-serif" font-size="13" fill="#222">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        f'<text x="{_LEFT + scale:.0f}" y="16" text-anchor="middle">llama-server</text>',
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


def _replacement(comment: re.Match[str]) -> str:
    start, name, form = comment.groups()
    if form is None:
        return start + _workloads(load(name))
    return start + {"ratios": _headline, "rates": _rates}[form](races(name))


def files() -> dict[Path, str]:
    """A table follows a comment that names its results."""
    pages = [_ROOT / "README.md", _ROOT / "docs" / "performance.md"]
    texts = {page: _TABLE.sub(_replacement, page.read_text(encoding="utf-8")) for page in pages}
    return texts | {_ROOT / "docs" / "speed.svg": _chart(races("models"))}


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text, encoding="utf-8")
