"""One file a query: its options, its rows, and `run`.

Commands import these to parse their flags, so Numba and Arrow are imported only inside methods.
"""
