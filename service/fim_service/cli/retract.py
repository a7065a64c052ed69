"""`fim retract`."""

import sys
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
    import_: Annotated[list[str] | None, Parameter(name="--import")] = None,
    from_: Annotated[str | None, Parameter(name="--from")] = None,
    to: str | None = None,
    where: list[str] | None = None,
    dry_run: bool = False,
    yes: Annotated[bool, Parameter(alias="-y")] = False,
    url: Url = LOCAL_URL,
    token: Token = None,
) -> None:
    """Take back the baskets that pass every test given, as if they had never come.

    They can be published again afterwards. Their bytes stay in the rotated files.

    Parameters
    ----------
    id
        An order's id. Repeat it for several.
    import_
        A published file: its name, or its id in /v1/imports. Repeatable.
    from_
        Baskets from this date or time on, or from so long before the latest, such as 2h.
    to
        Baskets before this date or time.
    where
        Baskets with this segment, such as Store=Leeds. Repeatable.
    dry_run
        Only say how many there are.
    yes
        Do not ask first.
    """
    query = {"id": id, "import": import_, "from": from_, "to": to, "where": where}
    if not any(query.values()):
        raise InputError("say which baskets to take back: --id, --import, --from, --to or --where")
    with Client(url, token) as client:
        if dry_run or (sys.stdin.isatty() and not yes):
            found = client.retract(query | {"dry_run": True})
            baskets = some(found["retracted"], "basket")
            if dry_run or not found["retracted"]:
                return _tell(f"Would take back {baskets}", found.get("reason"))
            note(f"Take back {baskets}? [y/N]")
            if sys.stdin.readline().strip().lower() not in ("y", "yes"):
                raise CommandError("nothing was taken back")
        done = client.retract(query | {"wait": True})
    return _tell(f"Took back {some(done['retracted'], 'basket')}", done.get("reason"))


def _tell(outcome: str, reason: str | None) -> None:
    print(printable(f"{outcome}: {reason}" if reason else outcome))
