"""The query parameters that choose itemsets, and the page that they give."""

from typing import Annotated, Any, ClassVar, Literal

from fastapi import Response
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from fim_core.choices import Kind
from fim_core.limits import MAX_BASKET_ITEMS, MAX_PAGE_ROWS
from fim_core.parsing.units import parse_share
from fim_core.query.answer import Answer
from fim_core.query.query import SetQuery
from fim_core.query.slicer import Slice
from fim_service.api.problems import bad_parameter
from fim_service.api.responses import csv_response, json_response, with_slice
from fim_service.api.rows import csv_rows, json_rows

Share = Annotated[float, Field(ge=0, le=1), BeforeValidator(lambda text: float(parse_share(text)))]
Count = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Size = Annotated[int, Field(ge=1, le=MAX_BASKET_ITEMS)]


class Parameters(BaseModel):
    # A misspelt filter would otherwise give a wrong answer that looks right.
    model_config = ConfigDict(extra="forbid")


class Sliced(Parameters):
    where: list[str] = Field([], max_length=100, description="By segment, such as Country=France.")
    from_: str | None = Field(
        None,
        alias="from",
        description="A date, a time, or a duration back from the latest basket, such as 30d. "
        "With `from` or `to`, every basket weighs 1.",
    )
    to: str | None = Field(None, description="Like `from`, but not included.")
    level: str | None = Field(None, description="Replace items by this column of the catalogue.")
    across: str | None = Field(None, description="Only sets whose items differ in this column.")

    def slice(self) -> Slice:
        return Slice(**self.model_dump(include=set(Sliced.model_fields)))


class Exactness(Sliced):
    exact: bool | None = Field(
        None,
        description="True always recounts, sets of any size; false gives the counter's bounds. "
        "By default the counter answers if its bounds settle the query.",
    )


class Sets(Parameters):
    min_support: Share | None = Field(None, description="A share, such as 0.01 or 1%.")
    min_count: Count | None = None
    min_size: Size = 1
    max_size: Size | None = None
    contains: list[str] = Field([], description="Items that each set must hold.")
    exclude: list[str] = Field([], description="Items that no set may hold.")
    kind: Kind = "all"
    include_uncertain: bool = Field(
        False, description="Also list the sets whose bounds straddle the threshold."
    )

    asks: ClassVar[type[SetQuery]] = SetQuery

    def query(self) -> SetQuery:
        if self.max_size is not None and self.max_size < self.min_size:
            raise bad_parameter("max_size", f"is below min_size ({self.min_size})")
        return self.asks(**self.model_dump(include=set(self.asks.__dataclass_fields__)))


class Selection(Sets):
    limit: int = Field(100, ge=0, le=MAX_PAGE_ROWS)
    offset: int = Field(0, ge=0, le=2**31)
    format: Literal["json", "csv"] = "json"

    lists: ClassVar[str] = "itemsets"

    def respond(self, answer: Answer, about: dict[str, Any]) -> Response:
        """`about` has the members of the answer that say what it is about."""
        if self.format == "csv":
            told = {"Fim-Source": answer.source, "Fim-Complete": str(answer.complete).lower()}
            return csv_response(csv_rows(answer.rows), self.lists, told)
        content = with_slice(about, answer.slice) | {
            "source": answer.source,
            "total": answer.total,
            "more": answer.more,
            "uncertain": answer.uncertain,
            "complete": answer.complete,
            self.lists: json_rows(answer.rows),
        }
        return json_response(content | {"reason": answer.reason} if answer.reason else content)
