"""Takes the rows out of lists, and of the tables and columns of pandas, polars and Arrow."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any, Protocol, TypeAlias

from ._rows import normal
from .errors import InvalidArgumentError


class _Table(Protocol):
    @property
    def columns(self) -> Any: ...


Rows: TypeAlias = Iterable[Any] | _Table


def _columns(rows: object) -> list[Any] | None:
    """Their names, if it is a table. The class is asked, since a lazy table computes them."""
    for name in ("column_names", "columns"):
        if hasattr(type(rows), name):
            return list(getattr(rows, name))
    return None


def _values(column: Any) -> Iterable[Any]:
    if hasattr(column, "notna"):
        return list(column.astype(object).where(column.notna(), None))
    values: Iterable[Any] = column.to_pylist() if hasattr(column, "to_pylist") else column
    return values


def _listed(columns: list[Any]) -> str:
    return ", ".join(map(str, columns))[:200]


def rows_of(
    name: str, rows: Any, needed: Collection[str] = (), advice: str = "give one of its columns"
) -> Iterable[Any]:
    """A table gives a dict of the `needed` columns for each row. Iterated, it would give names."""
    if hasattr(type(rows), "collect"):
        raise InvalidArgumentError(f"{name}: is a lazy table; call its collect() first")
    columns = _columns(rows)
    if columns is None:
        if isinstance(rows, str | bytes | Mapping) or not isinstance(rows, Iterable):
            raise InvalidArgumentError(f"{name}: must be a list, not {type(rows).__name__}")
        return _values(rows)
    if not needed:
        raise InvalidArgumentError(f"{name}: is a table, of {_listed(columns)}; {advice}")
    found = {}
    for field in sorted(needed):
        alike = [column for column in columns if column == field]
        alike = alike or [column for column in columns if normal(str(column)) == normal(field)]
        if len(alike) != 1:
            count = "several columns" if alike else "no column"
            raise InvalidArgumentError(f"{name}: has {count} named {field}, in {_listed(columns)}")
        found[field] = _values(rows[alike[0]])
    return [dict(zip(found, cells, strict=True)) for cells in zip(*found.values(), strict=True)]
