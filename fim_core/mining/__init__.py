"""Batch miners: one file an algorithm, and what they share. `run_miner` runs any of them."""
