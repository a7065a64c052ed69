"""Batch miners: one file an algorithm, and what they share. `run_miner` runs any of them."""


def warm_up() -> None:
    """Compile the kernels of all miners, or load them, so that no job has to wait for that."""
    import numpy as np

    from fim_core.baskets.arrow import string_array
    from fim_core.baskets.baskets import Baskets
    from fim_core.baskets.source import MemorySource
    from fim_core.mining import eclat
    from fim_core.mining.runner import run_miner
    from fim_core.mining.settings import MiningSettings

    eclat.warm_up()
    codes = np.tile(np.arange(3, dtype=np.int32), 2)
    baskets = Baskets(np.array([0, 3, 6]), codes, string_array("abc"))
    source = MemorySource(baskets)
    for algorithm in ("multistage", "son"):
        run_miner(source, MiningSettings(min_count=2, threads=1), algorithm)
    run_miner(source, MiningSettings(top=9))
