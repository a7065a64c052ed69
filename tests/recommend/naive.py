"""The recommender as docs/recommendations.md gives it, in loops over sets."""

import math


class Twin:
    def __init__(self, lists, weights, voters=500):
        self.baskets = [(set(items), weight) for items, weight in zip(lists, weights, strict=True)]
        self.weight, self.voters = sum(weights), voters
        self.items = sorted({item for items, _ in self.baskets for item in items})
        self.inverted_index = {
            it: [at for at, b in enumerate(lists) if it in b] for it in self.items
        }

    def count(self, *slots):
        """The weight of the baskets that have an item of each slot."""
        rows = ({at for item in slot for at in self.inverted_index.get(item, ())} for slot in slots)
        return sum(self.baskets[at][1] for at in set.intersection(*rows))

    def scores(self, slots, sort):
        voters = set()
        for item in set().union(*slots):
            voters.update(self.inverted_index.get(item, [])[-self.voters :])
        rarity = [1 / (self.count(slot) + 20) for slot in slots]
        votes, says = dict.fromkeys(self.items, 0), []
        for items, weight in (self.baskets[at] for at in sorted(voters)):
            shared = [each for each, slot in zip(rarity, slots, strict=True) if items & slot]
            if others := len(items) - len(shared):
                says.append(math.sqrt(weight) * sum(shared) * len(shared))
                for item in items:
                    votes[item] += says[-1] / others
        heard = sum(says) ** 2 / sum(say**2 for say in says) if says else 0
        several = [(items, weight) for items, weight in self.baskets if len(items) > 1]
        all_lately, scores = sum(weight**8 for _, weight in self.baskets), {}
        for item in self.items:
            usual = sum(weight / len(items) for items, weight in several if item in items)
            usual /= sum(weight for _, weight in several) or 1
            share = (heard * votes[item] / (sum(says) or 1) + 5 * usual) / (heard + 5)
            count = self.count({item})
            lately = sum(weight**8 for items, weight in self.baskets if item in items)
            trend = ((lately + 3) / (count * all_lately / self.weight + 3)) ** 0.3
            distinctive = (share - usual) / math.sqrt(count / self.weight + 0.01)
            scores[item] = trend * (share / (count + 1) ** 0.1 if sort == "likely" else distinctive)
        return scores

    def rule(self, slots, item, min_count, min_lift):
        """The left side by its slots' numbers, the count, the confidence and the lift; or None."""
        best, chosen, support = (-1, None), [], self.count({item}) / self.weight
        for _ in range(3):
            for left in [[*chosen, at] for at in range(len(slots)) if at not in chosen]:
                carts = self.count(*(slots[at] for at in left))
                count = self.count({item}, *(slots[at] for at in left))
                if count and count >= min_count - 1e-9:
                    lift = count / carts / support
                    rank = wilson(count, carts) + (lift >= min_lift - 1e-9)
                    if rank > best[0] + 1e-9:
                        best = rank, (sorted(left), count, count / carts, lift)
            chosen = best[1][0] if best[1] else []
        return best[1] if best[0] >= 1 else None

    def rows(self, slots, barred, sort="distinctive", min_count=3, min_lift=1):
        """Every item that has a rule. `slots` has the items of each, by its name."""
        names, slots = list(slots), list(slots.values())
        scores, rows = self.scores(slots, sort), {}
        for item in set(self.items) - set(barred):
            if rule := self.rule(slots, item, min_count, min_lift):
                because = [names[at] for at in rule[0]]
                numbers = dict(zip(["count", "confidence", "lift"], rule[1:], strict=True))
                rows[item] = {"item": item, "because": because, "score": scores[item], **numbers}
        return rows


def wilson(hits, trials, z=2):
    spread = z * math.sqrt(max(hits * (trials - hits) / trials, 0) + z * z / 4)
    return (hits + z * z / 2 - spread) / (trials + z * z)
