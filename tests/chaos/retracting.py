"""Takes back baskets that the service has shown, and notes in the ledger what it answered."""

import time
from contextlib import suppress

import httpx

from fim_core.parsing.times import format_time, parse_time
from tests.chaos.ledger import FIRST_TIME_MS, ORDERS_A_CUSTOMER

_PERIOD_BASKETS = 8


def retract_some(node, ledger, chance):
    """Asks once. With no answer, or a 503, the baskets may be gone or not, now or later."""
    with suppress(httpx.TransportError):
        listed = node.http.get(
            "/v1/baskets", params={"limit": chance.choice([20, 1000])}, timeout=3
        )
        rows = listed.json()["baskets"] if listed.status_code == 200 else []
        stored = [ledger[parse_time(row["time"]) - FIRST_TIME_MS] for row in rows]
        if not stored:
            return
        named = [sent for sent in stored if sent.id]
        kind, customers = chance.random(), _whole_customers(stored, ledger)
        if named and kind < 0.3:
            sure = maybe = chance.sample(named, min(len(named), 5))
            asked = {"id": [sent.id for sent in sure]}
        elif customers and kind < 0.7:
            asked = {"customer": (customer := chance.choice(customers))}
            sure = [sent for sent in stored if sent.customer == customer]
            maybe = [sent for sent in ledger.copy().values() if sent.customer == customer]
        else:
            last = max(0, chance.choice(stored).number)
            period = range(max(0, last - _PERIOD_BASKETS), last + 1)
            sure = [sent for sent in stored if sent.number in period]
            maybe = [ledger[number] for number in period]
            since, until = (format_time(FIRST_TIME_MS + n) for n in (period.start, period.stop))
            asked = {"from": since, "to": until, "force": True}
        for sent in maybe:
            sent.may_be_retracted = True
        asked_at = time.time()
        # So short a patience loses some answers even where nothing else goes wrong.
        answer = node.http.delete("/v1/baskets", params=asked, timeout=chance.choice([0.05, 5, 5]))
        assert answer.status_code in (200, 409, 503), f"{node.name} answered {answer.text}"
        for sent in sure if answer.status_code == 200 else ():
            sent.retracted_at = asked_at
            sent.is_kept_out |= "from" not in asked and answer.json()["retracted"] == len(maybe)


def _whole_customers(stored, ledger):
    """Returns those who will have no further order."""
    return [
        sent.customer
        for sent in stored
        if sent.customer and all(sent.number + n in ledger for n in range(ORDERS_A_CUSTOMER))
    ]
