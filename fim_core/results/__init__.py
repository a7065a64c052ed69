"""Tables of itemsets: what the counter and every miner give."""
