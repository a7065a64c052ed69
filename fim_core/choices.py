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
Sort: TypeAlias = Literal["count", Measure]

ALGORITHMS: tuple[Algorithm, ...] = get_args(Algorithm)
MEASURES: tuple[Measure, ...] = get_args(Measure)
SORTS: tuple[Sort, ...] = get_args(Sort)
