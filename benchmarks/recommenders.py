"""The recommenders that ours is measured against. Each gives ten items for each cart."""

import numpy as np
from cornac.data import BasketDataset
from cornac.models import TIFUKNN
from scipy import linalg, sparse

from fim_core.window.settings import DECAY

LIMIT = 10
COMMONEST = 6000
PENALTIES = 100, 400


class Peers:
    """They know only the commonest items, since EASE takes the cube of their number."""

    def __init__(self, baskets, decay=DECAY):
        ones = np.ones(len(baskets.codes), np.float32)
        held = sparse.csr_array((ones, baskets.codes, baskets.offsets))
        self.weights = (1 - decay) ** np.arange(len(baskets))[::-1]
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
        return np.ascontiguousarray(inverse / -np.diag(inverse))

    def best_sellers(self):
        return np.broadcast_to(self.counts, (len(self.counts), len(self.counts)))

    def lists(self, links, carts):
        """The items that a cart's own link to most. Ties go to the best sellers."""
        codes = {name: code for code, name in enumerate(self.names)}
        for cart in carts:
            own = [codes[item] for item in cart if item in codes]
            scores = links[own].sum(axis=0) + 1e-12 * self.counts
            scores[own] = -np.inf
            yield [self.names[code] for code in first_ten(scores)]


def first_ten(scores):
    best = np.argpartition(-scores, LIMIT)[:LIMIT]
    return best[np.argsort(-scores[best])]


def ease_lists(baskets, carts):
    """Yields the lists of each of twelve models."""
    for decay in (DECAY, DECAY / 4, 0):
        peers = Peers(baskets, decay)
        for penalty in PENALTIES:
            for by_size in (False, True):
                yield peers.lists(peers.ease(penalty, by_size), carts)


def tifu_lists(baskets, customers):
    """Hu and others, SIGIR 2020. Returns the lists by Cornac's score, and those by the paper's.

    Cornac averages the neighbours over all items, so there they do not change the order.
    """
    orders, histories = [], {}
    for customer, items in zip(baskets.customers.to_pylist(), baskets.to_lists(), strict=True):
        if customer:
            histories.setdefault(customer, []).append(items)
    for customer, history in histories.items():
        # It leaves each customer's last basket out, as the one to predict.
        for number, items in enumerate([*history, history[-1]]):
            orders += [(customer, f"{customer} {number}", item) for item in items]
    data = BasketDataset.from_ubi(orders)
    model, names = TIFUKNN().fit(data), list(data.iid_map)
    vectors, cornacs, papers = model.user_vectors, [], []
    squares = np.einsum("ij,ij->i", vectors, vectors)
    for customer in customers:
        user = data.uid_map[customer]
        history = [[data.iid_map[item] for item in items] for items in histories[customer]]
        cornacs.append(first_ten(model.score(user, history)))
        nearest = np.argsort(squares - 2 * (vectors @ vectors[user]))[1 : model.n_neighbors + 1]
        others = vectors[nearest].mean(axis=0)
        papers.append(first_ten(model.alpha * vectors[user] + (1 - model.alpha) * others))
    return [[[names[code] for code in codes] for codes in lists] for lists in (cornacs, papers)]
