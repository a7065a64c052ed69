"""Tables of itemsets, which the counter and every miner give; their rules; their export."""
