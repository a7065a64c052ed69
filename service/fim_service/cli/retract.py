"""`fim retract`."""

import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from fim_core.errors import InputError
from fim_core.itemsets.display import printable
from fim_core.parsing.units import some
from fim_service.cli.client import LOCAL_URL, Client, Token, Url
from fim_service.cli.output import CommandError, note


def retract(
    *,
    id: list[str] | None = None,
    id_file: Path | None = None,
    customer: list[str] | None = None,
    import_: Annotated[list[str] | None, Parameter(name="--import")] = None,
    from_: Annotated[str | None, Parameter(name="--from")] = None,
    to: str | None = None,
    where: list[str] | None = None,
    force: Annotated[bool, Parameter(negative="")] = False,
    dry_run: bool = False,
    yes: Annotated[bool, Parameter(alias="-y")] = False,
    url: Url = LOCAL_URL,
    token: Token = None,
) -> None:
    """Take back the baskets that pass every test given, as if they had never come.

    Their bytes are removed. An order that is taken back by its id or customer stays out when a
    later export holds it.

    Parameters
    ----------
    id
        An order's id. Repeat it for several.
    id_file
        A text file with an order's id on each line.
    customer
        A customer's id, to erase all their orders. Repeatable.
    import_
        A published file: its name, or its id in /v1/imports. Repeatable.
    from_
        Baskets from this date or time on.
    to
        Baskets before this date or time.
    where
        Baskets with this segment, such as Store=Leeds. Repeatable.
    force
        Allow over half of the stream to be taken back by period or segment.
    dry_run
        Only say how many there are.
    yes
        Do not ask first.
    """
    lists = {
        "id": [*(id or []), *(_read_ids(id_file) if id_file else [])],
        "customer": customer or [],
    }
    query = {"import": import_, "from": from_, "to": to, "where": where}
    if not (any(lists.values()) or any(query.values())):
        raise InputError(
            "say which baskets to take back: --id, --id-file, --customer, --import, --from, --to "
            "or --where"
        )
    with Client(url, token) as client:
        if dry_run or (sys.stdin.isatty() and not yes):
            found = client.retract(query | {"dry_run": True, "force": force}, lists)
            baskets = some(found["retracted"], "basket")
            if dry_run or not (found["retracted"] or customer):
                return _tell(f"Would take back {baskets}", found.get("reason"))
            note(f"Take back {baskets}{' and clear the dead letters' if customer else ''}? [y/N]")
            if sys.stdin.readline().strip().lower() not in ("y", "yes"):
                raise CommandError("nothing was taken back")
        done = client.retract(query | {"wait": True, "force": force}, lists)
    return _tell(f"Took back {some(done['retracted'], 'basket')}", done.get("reason"))


def _read_ids(path: Path) -> list[str]:
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        reason = error.strerror if isinstance(error, OSError) else "it is not text in UTF-8"
        raise InputError(f"cannot read {path}: {reason}") from None
    if not (ids := [line.strip() for line in lines if line.strip()]):
        raise InputError(f"{path} has no ids, so nothing was taken back")
    return ids


def _tell(outcome: str, reason: str | None) -> None:
    print(printable(f"{outcome}: {reason}" if reason else outcome))
