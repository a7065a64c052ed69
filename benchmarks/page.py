"""The tables of docs/performance.md. A part's are between `<!-- NAME -->` and `<!-- /NAME -->`."""

from pathlib import Path

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"


def _split(name):
    """The page up to and with the first marker, the part, and the rest from the second."""
    text, opening = PAGE.read_text(encoding="utf-8"), f"<!-- {name} -->"
    start, stop = text.index(opening) + len(opening), text.index(f"<!-- /{name} -->")
    return text[:start], text[start:stop], text[stop:]


def has_part(name):
    return f"<!-- {name} -->" in PAGE.read_text(encoding="utf-8")


def write_part(name, output):
    before, _, after = _split(name)
    PAGE.write_text(f"{before}\n\n{output.strip()}\n\n{after}", encoding="utf-8")


def read_rows(name):
    """Each row of the part's tables, as pairs of a heading and a cell."""
    for table in _split(name)[1].split("\n\n"):
        lines = [line for line in table.splitlines() if line.startswith("| ")]
        rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]
        yield from (list(zip(rows[0], row, strict=True)) for row in rows[1:])
