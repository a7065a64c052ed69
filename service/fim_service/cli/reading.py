"""The flags of every command that reads files of baskets."""

from dataclasses import dataclass
from typing import Annotated

from cyclopts import Group, Parameter

from fim_core.io.options import ReadingOptions


@dataclass(frozen=True, kw_only=True)
class Reading(ReadingOptions):
    day_first: Annotated[bool | None, Parameter(negative="--no-day-first")] = None


READING_FLAGS = Parameter(name="*", group=Group("Reading", sort_key=99))
ReadingFlags = Annotated[Reading | None, READING_FLAGS]


@dataclass(frozen=True, kw_only=True)
class SliceReading(Reading):
    where: Annotated[tuple[str, ...], Parameter(parse=False)] = ()
    """The slice has this flag."""


SliceReadingFlags = Annotated[SliceReading | None, READING_FLAGS]
