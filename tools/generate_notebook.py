"""Writes docs/notebook.ipynb from docs/notebook.md, with a cell for each block and each passage."""

import json
import re
from pathlib import Path
from typing import Any

PAGE = Path(__file__).parents[1] / "docs" / "notebook.md"


def notebook() -> str:
    parts = re.split(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), flags=re.DOTALL)
    cells = []
    for index, part in enumerate(parts):
        cell: dict[str, Any] = {"cell_type": "markdown", "id": f"cell-{index}", "metadata": {}}
        if index % 2:
            cell |= {"cell_type": "code", "execution_count": None, "outputs": []}
        if part.strip():
            cells.append(cell | {"source": part.strip().splitlines(keepends=True)})
    kernel = {"display_name": "Python 3", "language": "python", "name": "python3"}
    whole = {"cells": cells, "metadata": {"kernelspec": kernel}, "nbformat": 4, "nbformat_minor": 5}
    return json.dumps(whole, indent=1) + "\n"


if __name__ == "__main__":
    PAGE.with_suffix(".ipynb").write_text(notebook(), encoding="utf-8")
