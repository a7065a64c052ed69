"""The names that options choose from. Commands list them, so nothing here may import Numba."""

from typing import Literal, TypeAlias, get_args

Algorithm: TypeAlias = Literal[
    "auto", "apriori", "pcy", "multistage", "multihash", "sample", "son", "toivonen", "eclat"
]
Kind: TypeAlias = Literal["all", "closed", "maximal"]
Direction: TypeAlias = Literal["up", "down"]
SetOrder: TypeAlias = Literal["count", "value"]
Order: TypeAlias = Literal["distinctive", "likely"]
AnswerSource: TypeAlias = Literal["counter", "recount", "history"]
Lack: TypeAlias = Literal["customers", "prices"]
Format: TypeAlias = Literal["json", "jsonl", "csv", "parquet"]
Measure: TypeAlias = Literal[
    "support",
    "confidence",
    "lift",
    "interest",
    "leverage",
    "conviction",
    "jaccard",
    "kulczynski",
    "zhangs_metric",
    "certainty",
    "p_value",
    "antecedent_support",
    "consequent_support",
]
AdjustedMeasure: TypeAlias = Literal["expected", "adjusted_lift", "affinity"]
PlainSort: TypeAlias = Literal["count", Measure]
Sort: TypeAlias = Literal[PlainSort, AdjustedMeasure]

MEASURES: tuple[Measure, ...] = get_args(Measure)
ADJUSTED_MEASURES: tuple[AdjustedMeasure, ...] = get_args(AdjustedMeasure)
SORTS: tuple[Sort, ...] = get_args(Sort)


def lacking(has_customers: bool, has_prices: bool = True) -> tuple[Lack, ...]:
    has: dict[Lack, bool] = {"customers": has_customers, "prices": has_prices}
    return tuple(what for what, is_there in has.items() if not is_there)
