"""Draws docs/speed.svg from the first table of docs/performance.md that has ratios."""

import re
from html import escape
from pathlib import Path

_DOCS = Path(__file__).parents[1] / "docs"
_LEFT, _WIDTH, _ROW = 330, 380, 24


def draw(page: str) -> str:
    table = next(block for block in page.split("\n\n") if re.search(r"× \|$", block))  # noqa: RUF001
    rows = [line.strip("| ").split(" | ") for line in table.splitlines()[2:]]
    ratios = {row[0].replace("`", ""): float(row[-1][:-1]) for row in rows}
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


if __name__ == "__main__":
    (_DOCS / "speed.svg").write_text(draw((_DOCS / "performance.md").read_text(encoding="utf-8")))
