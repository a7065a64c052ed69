"""The recommender as docs/recommendations.md gives it, in loops over sets."""

import math
from collections import Counter
from itertools import pairwise


class Twin:
    """A slot is the set of items that one item of the cart, or its stand-in, is."""

    def __init__(self, lists, weights=None):
        self.baskets, self.weights = list(map(set, lists)), weights or [1] * len(lists)
        self.counts = Counter(item for items in self.baskets for item in items)
        self.lines = self.counts.total()
        self.holders = {it: {at for at, b in enumerate(lists) if it in b} for it in self.counts}

    def rows_of(self, slot):
        return set().union(*(self.holders.get(item, ()) for item in slot))

    def count(self, *slots):
        """The baskets that have an item of each slot."""
        return len(set.intersection(*map(self.rows_of, slots)))

    def in_window(self, item, power=1):
        return sum(self.weights[at] ** power for at in self.holders[item])

    def trend(self, item):
        weight, weight_lately = (sum(it**power for it in self.weights) for power in (1, 8))
        count, now, lately = self.counts[item], self.in_window(item), self.in_window(item, 8)
        slow = (now + 10) / (count * weight / len(self.baskets) + 10)
        return slow**0.1 * ((lately + 10) / (now * weight_lately / weight + 10)) ** 0.3

    def poll(self, slots):
        """Each item's share of the votes and its number of voters, and a voter's other items."""
        voters = set().union(*(sorted(self.rows_of(slot))[-500:] for slot in slots))
        rarities = [1 / math.sqrt(self.count(slot) + 20) for slot in slots]
        votes, holding, says, sizes = Counter(), Counter(), [], []
        for at in voters:
            items = self.baskets[at]
            shared = [each for each, slot in zip(rarities, slots, strict=True) if items & slot]
            sizes.append(others := len(items) - len(shared))
            recency = max(self.weights[at], 1e-5) ** (1 / 8)
            vote = recency * sum(shared) * len(shared) / (others + 2) if others else 0
            says.append(vote * others)
            votes.update(dict.fromkeys(items, vote))
            holding.update(items)
        heard = sum(says) ** 2 / sum(say**2 for say in says) if any(says) else 0
        shares = {}
        for item, count in self.counts.items():
            share = votes[item] / (sum(says) or 1) * holding[item] / (holding[item] + 2)
            shares[item] = (heard * share + 25 * count / self.lines) / (heard + 25)
        return shares, holding, sum(sizes) / (len(sizes) or 1)

    def scores(self, shares, sort):
        gains, factors = {}, {}
        for item, count in self.counts.items():
            usual, support = count / self.lines, count / len(self.baskets)
            if sort == "likely":
                gains[item] = shares[item] - 0.4 * usual / (1 + (5 * support) ** 2)
                factors[item] = self.trend(item) / (count + 30) ** 0.2
            else:
                gains[item] = shares[item] - usual
                factors[item] = self.trend(item) / math.sqrt(support + 0.01)
        mean = sum(factors[item] * count / self.lines for item, count in self.counts.items())
        return {item: gains[item] * factors[item] / mean for item in self.counts}

    def habits(self, slots, orders):
        says = {
            at: 0.97**age * (1 + sum(bool(self.baskets[at] & slot) for slot in slots) / 2)
            for age, at in enumerate(reversed(orders))
        }
        habits = Counter()
        for at, say in says.items():
            habits.update(dict.fromkeys(self.baskets[at], say / math.sqrt(1 + sum(says.values()))))
        return habits

    def rule(self, slots, item, min_count, min_lift, longest):
        """The left side by its slots' numbers, the count, the confidence and the lift; or None."""
        best, chosen, support = (-1, None), [], self.counts[item] / len(self.baskets)
        for _ in range(longest):
            for left in [[*chosen, at] for at in range(len(slots)) if at not in chosen]:
                others = [slots[at] - {item} for at in left]
                carts, count = self.count(*others), self.count({item}, *others)
                if count and count >= min_count:
                    lift = count / carts / support
                    rank = wilson(count, carts) + (lift >= min_lift - 1e-9)
                    if rank > best[0] + 1e-9:
                        best = rank, (sorted(left), count, count / carts, lift)
            chosen = best[1][0] if best[1] else []
        return best[1] if best[0] >= 1 else None

    def rows(
        self, slots, sort="distinctive", min_count=3, min_lift=1, orders=(), repeat=True, level=None
    ):
        """The whole list, in order. `slots` are by name, and `orders` the customer's baskets."""
        names, slots = list(slots), list(slots.values())
        shares, holding, others = self.poll(slots)
        scores, habits, rows = self.scores(shares, sort), self.habits(slots, orders), []
        if level:
            min_lift = max(min_lift, 1.5 * max(1, others * len(self.baskets) / self.lines))
        for item in self.counts.keys() - (() if level else names):
            bought, score = len(self.holders[item].intersection(orders)), scores[item]
            rule = self.rule(slots, item, min_count, min_lift, 1 if level else 3)
            is_leader = bought or holding[item] >= max(min_count, 1)
            if not (repeat if bought else rule) or (level and not is_leader):
                continue
            left, *numbers = rule or (
                [],
                self.counts[item],
                self.counts[item] / len(self.baskets),
                1,
            )
            row = {"item": item, "because": [names[at] for at in left]}
            row |= dict(zip(["count", "confidence", "lift"], numbers, strict=True))
            row["score"] = score + habits[item] * (0.0055 + 4.5 * max(score, 0))
            row |= {"bought": bought} if bought else {}
            row |= {"level": level} if level and rule else {}
            rows.append((not is_leader, -row["score"], item, row))
        rows = [row for *_, row in sorted(rows)]
        for earlier, row in pairwise(rows):
            row["score"] = min(row["score"], earlier["score"])
        return rows


def wilson(hits, trials, z=2):
    spread = z * math.sqrt(max(hits * (trials - hits) / trials, 0) + z * z / 4)
    return (hits + z * z / 2 - spread) / (trials + z * z)
