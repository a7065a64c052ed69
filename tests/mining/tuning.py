"""Replaces the sizes that miners work out from the memory, so that a few baskets get split."""

import pytest

from fim_core import mine

_SETTINGS = "fim_core.mining.settings.MiningSettings"
_BYTES_A_PAIR = 24


def mine_tuned(
    source,
    *,
    chunk_bytes=None,
    buckets=None,
    counters=None,
    son_baskets=None,
    sample_share=None,
    sample_slack=None,
    **options,
):
    """Call `mine`. `counters` is the most candidates in one pass, and `sample_slack` is Toivonen's
    threshold in the sample, as a share of the proportional one.
    """
    with pytest.MonkeyPatch.context() as patch:
        if chunk_bytes:
            patch.setattr(f"{_SETTINGS}.chunk_bytes", chunk_bytes)
            patch.setattr("fim_core.mining.job._CHUNKS_A_BLOCK", 1)
        if buckets:
            patch.setattr("fim_core.mining.buckets.Buckets._size", lambda *_: buckets)
        if counters:
            patch.setattr(f"{_SETTINGS}.most_candidates", counters)
            patch.setattr(f"{_SETTINGS}.counter_bytes", counters * _BYTES_A_PAIR)
        if son_baskets:
            patch.setattr("fim_core.mining.son._chunk_sizes", lambda _: (1, son_baskets))
        if sample_share:
            patch.setattr("fim_core.mining.sampling._share", lambda _: sample_share)
        if sample_slack:
            patch.setattr(
                "fim_core.mining.toivonen._lowered_threshold",
                lambda job, share: sample_slack * share * job.min_count,
            )
        return mine(source, **options)
