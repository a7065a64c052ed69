"""The flags that choose a slice, for each command that takes one."""

from dataclasses import dataclass
from typing import Annotated, Any

from cyclopts import Parameter


@dataclass(frozen=True, kw_only=True)
class _Slice:
    from_: Annotated[str | None, Parameter(name="--from")] = None
    """Baskets from this date or time on, or from so long before the latest, such as 30d."""
    to: str | None = None
    """Baskets before this date or time. With --from or --to, every basket weighs 1."""
    level: str | None = None
    """Replace each item by its value in this column of the catalogue."""
    across: str | None = None
    """Only sets whose items all differ in this column of the catalogue."""


SliceFlags = Annotated[_Slice | None, Parameter(name="*", group="Slice")]


def given(flags: _Slice | None) -> dict[str, Any]:
    return {name: value for name, value in vars(flags or _Slice()).items() if value is not None}
