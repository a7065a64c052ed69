"""What a query is: its options, the layout of its result, and how to answer it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, Protocol, Self, TypeVar

from fim_core.errors import InputError
from fim_core.parsing.options import SWITCH, option
from fim_core.query.filters import ChangePage, Slice
from fim_core.query.result import Layout, Result

if TYPE_CHECKING:
    from fim_core.query.dataset import Dataset
    from fim_core.query.row_formats import Rows
    from fim_core.query.sliced_source import SlicedSource
    from fim_core.window.view import View


CUSTOMER_COLUMNS = "customers", "customer_keys"
"""Files have the first, and the memory has the second. A slice turns one into the other."""
PRICE_COLUMNS = "values", "quantities"


class Names(NamedTuple):
    """What a query is called outside Python."""

    route: str
    operation: str
    tag: str
    """These two are OpenAPI's."""
    command: str | None = None
    switch: tuple[str, str] | None = None
    """Another query's command, and the flag that turns it into this one."""
    argument: str | None = None
    """The option that the command takes without a flag."""


@dataclass(frozen=True)
class Query(Slice, ABC):
    """A subclass's docstring is its help, in every front end."""

    names: ClassVar[Names]
    layout: ClassVar[Layout]
    columns: ClassVar[tuple[str, ...]] = ()
    """The optional columns of the baskets that it reads, beside their times."""
    is_streamed: ClassVar[bool] = False
    """Whether its rows are made while they are written, with no envelope and no limit."""

    @abstractmethod
    def run(self, dataset: Dataset) -> Result:
        """Answer from the baskets."""

    @property
    def needs_baskets(self) -> bool:
        """Whether the counter's view is of no use to it."""
        return True

    def from_counter(self, dataset: Dataset, view: View, *, is_last_resort: bool) -> Result | None:
        """Answer from the view if that settles it, or if the baskets cannot be had."""
        return None

    def slices(self, dataset: Dataset) -> tuple[Slice, ...]:
        """Return each slice that it may read."""
        return (self,)

    def with_codes(self, dataset: Dataset) -> Self:
        """Return the query with items in place of their display names."""
        if self.level:  # Its items are the level's values.
            return self
        return self.with_items(lambda typed: dataset.finder.items(typed))

    def result(
        self, source: SlicedSource, rows: Rows, reason: str | None = None, **members: Any
    ) -> Result:
        """Return rows that were counted in this source, with what there is to say about it."""
        return source.described(Result(self.layout, rows, source.origin, reason=reason, **members))


@dataclass(frozen=True)
class CounterQuery(Query):
    """A query that the counter's view can often answer."""

    exact: bool | None = option(
        SWITCH,
        None,
        "Always recount, sets of any size; or with `exact=False`, give only what the counter has.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.exact is False and self.needs_baskets:
            cause = "the counter has no slices, values or basket sizes"
            raise InputError(cause, "leave out `exact=False`")

    @property
    def needs_baskets(self) -> bool:
        return bool(self.exact) or self.is_sliced

    def size_cap(self, dataset: Dataset) -> int | None:
        """A plain answer has no larger sets than the counter's, whichever way it is found."""
        return dataset.view.window.max_size if dataset.view and not self.exact else None


class Index(Protocol):
    @property
    def own_bytes(self) -> int:
        """About the memory that it holds beside the dataset's."""


_WHOLE = Slice()
AnyIndex = TypeVar("AnyIndex", bound=Index)


@dataclass(frozen=True)
class IndexedQuery(Query, Generic[AnyIndex]):
    """A quick look-up in an index of its slice, which the next query of that slice can use too."""

    @staticmethod
    @abstractmethod
    def build_index(dataset: Dataset, wanted: Slice) -> AnyIndex: ...

    @abstractmethod
    def look_up(self, index: AnyIndex) -> Result: ...

    def is_brief(self, index: AnyIndex) -> bool:
        """Whether `look_up` takes a few milliseconds at worst."""
        return False

    @property
    def index_slice(self) -> Slice:
        return Slice(**self.as_dict(Slice)) if self.is_sliced else _WHOLE

    @property
    def index_key(self) -> tuple[Callable[[Dataset, Slice], AnyIndex], Slice]:
        return self.build_index, self.index_slice

    def run(self, dataset: Dataset) -> Result:
        return self.look_up(dataset.index(*self.index_key))

    def with_codes(self, dataset: Dataset) -> Self:
        return self  # The index knows the names.


def page_of_changes(
    query: ChangePage, result: Result, why_unknown: Callable[[str], str | None]
) -> Result:
    """Filter and page all trends or changes. `result.reason` says why, should there be none."""
    matches = list(filter(query.passes, result))
    page, reason = matches[query.offset : query.end], None
    if not result.rows:
        reason = result.reason
    elif not matches:
        unknown = filter(None, map(why_unknown, query.contains))
        reason = next(unknown, "nothing that moves passes these filters")
    elif not page:
        reason = query.why_beyond(len(matches))
    details = {"direction": query.direction, **result.details}
    return replace(result, rows=page, total=len(matches), reason=reason, details=details)
