"""The recommenders that ours is measured against. Each gives ten items for each cart."""

import numpy as np
from scipy import linalg, sparse

from fim_core.window.settings import DECAY

LIMIT = 10
COMMONEST = 3000


class Peers:
    """They know only the commonest items, since EASE takes the cube of their number."""

    def __init__(self, baskets):
        ones = np.ones(len(baskets.codes), np.float32)
        held = sparse.csr_array((ones, baskets.codes, baskets.offsets))
        self.weights = (1 - DECAY) ** np.arange(len(baskets))[::-1]
        self.sizes = np.maximum(baskets.sizes, 1)
        counts = held.T @ self.weights
        kept = np.argsort(-counts, kind="stable")[: min(COMMONEST, np.count_nonzero(counts))]
        self.names = baskets.names.take(kept).to_pylist()
        self.held, self.counts = held[:, kept], counts[kept]

    def pair_counts(self, weights):
        return (self.held.T @ (self.held * weights.astype(np.float32)[:, None])).toarray()

    def ease(self, penalty, by_size=False):
        """Steck, "Embarrassingly Shallow Autoencoders for Sparse Data", 2019."""
        pairs = self.pair_counts(self.weights / np.sqrt(self.sizes) if by_size else self.weights)
        pairs[np.diag_indices_from(pairs)] += penalty
        inverse = linalg.inv(pairs, overwrite_a=True, assume_a="pos")
        return inverse / -np.diag(inverse)

    def cosine(self):
        return self.pair_counts(self.weights) / np.sqrt(np.outer(self.counts, self.counts))

    def best_sellers(self):
        return np.broadcast_to(self.counts, (len(self.counts), len(self.counts)))

    def lists(self, links, carts):
        """The items that a cart's own link to most. Ties go to the best sellers."""
        codes = {name: code for code, name in enumerate(self.names)}
        for cart in carts:
            own = [codes[item] for item in cart if item in codes]
            scores = links[own].sum(axis=0) + 1e-12 * self.counts
            scores[own] = -np.inf
            best = np.argpartition(-scores, LIMIT)[:LIMIT]
            yield [self.names[code] for code in best[np.argsort(-scores[best])]]
