"""The guard on work: it raises the gate of a size whose sets start too fast.

Starts are what it measures because a gate can stop them, and because the stream alone fixes their
number. A gate could not spare the updates of a repeated order, and would rise with its count.
"""

from typing import Any

import numpy as np

from fim_core.window.settings import CounterSettings

# Each size may start this many times fewer sets than the one before, which bounds their sum.
_FEWER = 3.0
_GATE_FACTOR = 3
# In baskets' worth of `max_work`: how far ahead of its rate a size may get, and how many sets start
# between two checks at least. Pairs get more leeway, since trends and most queries rest on them.
_PAIRS_LEEWAY, _LEEWAY, _LEAST_INTERVAL = 2000, 200, 100
_NEVER = 2**62


def check_work(state: Any, settings: CounterSettings) -> None:
    """Raise the gates that need it, and set the load at which to look again."""
    if settings.max_work is None or settings.max_size == 1:
        state["next_check"] = _NEVER
        return
    sizes = np.arange(2, settings.max_size + 1)
    allowed = (state["baskets"] - state["checked_at"]) * settings.max_work / _FEWER ** (sizes - 2)
    excess = np.maximum(state["excess"][sizes] - allowed, 0)
    leeway = np.where(sizes == 2, _PAIRS_LEEWAY, _LEEWAY) * settings.max_work
    if (excess > leeway).any():
        gates = state["work_gate"][sizes]
        least = max(state["unit"], settings.gate(state))
        raised = np.minimum(np.maximum(gates, least) * _GATE_FACTOR, state["weight"])
        # A gate holds for the larger sizes too.
        state["work_gate"][sizes] = np.maximum.accumulate(np.where(excess > leeway, raised, gates))
    state["excess"][sizes], state["checked_at"] = np.minimum(excess, leeway), state["baskets"]
    interval = max(int((leeway - excess).min()), _LEAST_INTERVAL * settings.max_work)
    state["next_check"] = state["load"] + interval
