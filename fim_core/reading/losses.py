"""Losing much of a file is an error: more likely than not, it was misread."""

from collections import Counter
from collections.abc import Sequence

from fim_core.errors import InputError
from fim_core.reading import account as said
from fim_core.reading.account import Account, RemarkCounts, is_much, remarks
from fim_core.reading.options import ReadingOptions

_HARMLESS = (said.HEADING, said.BLANK_LINES, said.BLANK_ROWS, said.HEADERS, said.UNCODED)


def refuse_lost_rows(files: Sequence[Account], options: ReadingOptions) -> None:
    """Stop if a column that nobody named has cost many rows."""
    for file in files:
        if not (shape := file.shape):
            continue
        rows = f"of its {file.rows:,} rows"
        if not options.basket_column and is_much(file.keyless_rows, file.rows):
            raise InputError(
                f"{file.name}: {shape.keys[0]!r} is blank in {file.keyless_rows:,} {rows}. If an "
                "order's number stands only on its first row, pass `fill_down=True`; if it is in "
                "another column, name that with `basket_column=`"
            )
        if not options.item_column and is_much(lost := file.tally[said.ITEMLESS], file.rows):
            item = shape.items[0]
            raise InputError(
                f"{file.name}: {item!r} is blank in {lost:,} {rows}. If the items are in another "
                f"column, name that with `item_column=`; if those rows have none, pass "
                f"`item_column={item!r}`"
            )
    # Over all files, since one of them may be the returns.
    returns, total = (sum(file.tally[said.RETURNS] for file in files), sum(f.rows for f in files))
    if not options.quantity_column and is_much(returns, total):
        file = max(files, key=lambda each: each.tally[said.RETURNS])
        column = file.shape.quantity if file.shape and file.shape.quantity else ""
        raise InputError(
            f"{file.name}: {column!r} is 0 or less in {returns:,} of {total:,} rows. If those are "
            f"returns, pass `quantity_column={column!r}`; if sales, `keep_returns=True`"
        )


def refuse_no_baskets(files: Sequence[Account], shared: RemarkCounts, misses: list[str]) -> None:
    """Stop if there were rows, and none of them is left. `shared` is the tally of no one file."""
    tally = sum((file.tally for file in files), Counter(shared))
    lost = Counter({remark: n for remark, n in tally.items() if remark not in _HARMLESS})
    if lost and not any(file.baskets for file in files):
        name = files[0].name + f" and {len(files) - 1:,} more" * (len(files) > 1)
        first_bad = [f"First: {line}" for file in files for line in file.rejections][:1]
        reasons = "; ".join(remarks(lost))
        raise InputError(" ".join([f"{name}: no basket is left: {reasons}.", *misses, *first_bad]))
