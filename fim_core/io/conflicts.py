"""Noticing that one number stands for different orders, which must not become one basket."""

import math
from collections.abc import Sequence

import numpy as np

from fim_core.errors import Answer, ask
from fim_core.io import remarks
from fim_core.io.aliases import listed, matching
from fim_core.io.options import join_answer
from fim_core.io.parts import FILE_SHIFT, Part
from fim_core.io.report import FileReport, ReadReport
from fim_core.io.schema import TableSchema
from fim_core.io.segments import OUTLET
from fim_core.native.arrays import Int32s
from fim_core.parsing.units import some

_MINUTE = 60_000
# How far apart an order's rows may lie. An export that is cut in two parts them by moments, a
# table in a restaurant orders for a few hours, and a visit to a web shop may last much of a day.
_ACROSS_FILES, _IN_A_FILE, _IN_A_VISIT = 10 * _MINUTE, 180 * _MINUTE, 720 * _MINUTE
_MANY = 0.2
_ONE = Answer({"merge_orders": True}, "if they are one")
_RESTART = Answer({"separate_files": True}, "if the numbers start again in each file")


def refuse_different_orders(
    pieces: Part, owners: Int32s, whole: Part, files: Sequence[FileReport]
) -> None:
    """Each piece went into the basket of `whole` that its owner says."""
    for name, outlets in pieces.baskets.segments.items():
        if not name.startswith(OUTLET):
            continue
        own = whole.baskets.segments[name].codes.take(owners)
        for row in np.flatnonzero((outlets.codes >= 0) & (outlets.codes != own))[:1]:
            file, column = files[pieces.places[row] >> FILE_SHIFT], name.removeprefix(OUTLET)
            assert file.schema
            two = [outlets.values[code].as_py() for code in (own[row], outlets.codes[row])]
            raise ask(
                f"{file.name}: basket {pieces.id_at(row)!r} has both "
                f"{listed(two, ' and ')} in {column!r}",
                Answer({"basket_column": [column, *file.schema.keys]}, "if they are two orders"),
                _ONE,
            )
    if pieces.times is not None and whole.times is not None:
        firsts = Part(pieces.baskets, whole.places.take(owners), whole.times.take(owners, axis=0))
        _refuse_far_apart(pieces, firsts, files)


def _refuse_far_apart(pieces: Part, firsts: Part, files: Sequence[FileReport]) -> None:
    """`firsts` has the place and the time of each piece's order."""
    assert pieces.times is not None
    assert firsts.times is not None
    rows = np.flatnonzero(
        (pieces.times[:, 0] != firsts.times[:, 0]) | (pieces.times[:, 1] != firsts.times[:, 1])
    )
    times, others = pieces.times[rows], firsts.times[rows]
    # The least by which they differ, however the day and the month are read.
    gaps = np.where((times >= 0) & (others >= 0), np.abs(times - others), np.nan)
    gaps = np.fmin(gaps[:, 0], gaps[:, 1])
    own, first = pieces.places[rows] >> FILE_SHIFT, firsts.places[rows] >> FILE_SHIFT
    limits = np.array([_limits(file.schema) for file in files])
    for at in np.flatnonzero(gaps >= limits[own, (own != first).astype(int)])[:1]:
        file, other = files[first[at]], files[own[at]]
        assert other.schema
        where = "" if other is file else f" in {other.name}"
        cause = (
            f"basket {pieces.id_at(rows[at])!r} has one time in {file.name} and "
            f"another{where}, {_span(gaps[at])} apart"
        )
        answers = _by_time(other.schema) if other is file else [*_by_time(other.schema), _RESTART]
        if not answers:
            cause += "; two orders would need a `basket_column=` that tells them apart"
        raise ask(cause, *answers, _ONE)


def _limits(schema: TableSchema | None) -> tuple[float, float]:
    """Return how far apart is too far, within a file and across files."""
    if not (schema and schema.checks_orders):
        return math.inf, math.inf
    if matching(schema.keys, "(?:session|cart).*"):
        return _IN_A_VISIT, _IN_A_VISIT
    return _IN_A_FILE, _ACROSS_FILES


def _by_time(schema: TableSchema) -> list[Answer]:
    """A column in which each line has its own time would part the lines of an order too."""
    times = schema.times[:-1] if schema.has_line_times else schema.times
    if set(times) <= set(schema.keys):
        return []
    keys = list(dict.fromkeys([*schema.keys, *times]))
    return [Answer({"basket_column": keys}, "if they are two orders")]


def refuse_unjoined(report: ReadReport) -> None:
    """Beside a table of lines, a table of their orders can pass for one with a column an item."""
    forms = {
        file.schema.form: file.name for file in report.files if file.schema and file.schema.keys
    }
    if {"flags", "cells"} <= forms.keys() and not report.options.separate_files:
        cause = f"{forms['flags']} has a row for each order, and {forms['cells']} one for each item"
        apart = Answer({"separate_files": True}, "if its columns are items of other orders")
        raise ask(cause, join_answer(forms["flags"]), apart)


def refuse_restarting_files(report: ReadReport) -> None:
    """Cutting an export into files parts few orders. Without a clock, that is all to go by."""
    files, spanning = report.files, report.tally[remarks.SPANNING]
    shared = spanning + report.tally[remarks.REPEATED]
    is_many = shared >= max(len(files), _MANY * sum(file.baskets for file in files))
    schemas = [file.schema for file in files if file.schema and file.schema.checks_orders]
    if is_many and spanning >= _MANY * shared and not all(it.has_clock for it in schemas):
        raise ask(f"{some(shared, 'order')} are in several files", _RESTART, _ONE)


def _span(milliseconds: float) -> str:
    minutes = int(milliseconds) // _MINUTE
    if minutes < 120:
        return some(minutes, "minute")
    return some(minutes // 60, "hour") if minutes < 48 * 60 else some(minutes // 1440, "day")
