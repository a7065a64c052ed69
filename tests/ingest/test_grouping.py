import random
from types import SimpleNamespace

import pytest

from fim_core.io.messages.batch import Line
from fim_core.limits import MAX_GROUP_LINES
from fim_service.config.settings import Settings
from fim_service.ingest.grouping import Grouping
from fim_service.store.groups import OPEN_GROUPS, POSTS, TOPIC, GroupChanges, load_groups

GAP = 1000


class Rig:
    """A grouping, with the ids and the list that the journal would keep for it."""

    def __init__(self, **settings):
        self.settings = Settings(**{"group_by": "order", "group_gap": GAP / 1000} | settings)
        self.grouping = Grouping(self.settings, GroupChanges())
        self.baskets, self.stored, self.written = [], [], 0

    def take(self, lines, source=TOPIC, stamp=None):
        ids = {basket.id for basket in self.baskets}
        stamps = [stamp or line.time for line in lines]
        outcome = self.grouping.take(
            lines, stamps, source, lambda some: [each in ids for each in some.ids.to_pylist()]
        )
        self.baskets += outcome.baskets
        write = self.grouping.open.take_changes()
        pushed = write.push.get(OPEN_GROUPS, [])
        self.stored = ([] if write.delete else self.stored) + pushed
        self.written += sum(map(len, pushed))
        return outcome

    async def restart(self):
        async def get_list(*_):
            return self.stored

        stored = await load_groups(SimpleNamespace(get_list=get_list))
        self.grouping = Grouping(self.settings, stored)


def obvious(lines, are_visits):
    baskets = []
    for key in {line.group for line in lines}:
        runs = []
        for line in (line for line in lines if line.group == key):
            if not runs or line.time - runs[-1][-1].time >= GAP:
                runs.append([])
            runs[-1].append(line)
        baskets += [[line.item for line in run] for run in (runs if are_visits else runs[:1])]
    return sorted(baskets)


@pytest.mark.parametrize("kind", ["order", "visit"])
@pytest.mark.parametrize("seed", range(5))
async def test_batches_and_restarts_make_no_difference(kind, seed):
    chance, rig = random.Random(seed), Rig(group_as=kind)
    times = sorted(chance.randrange(1, 60 * GAP) for _ in range(1500))
    lines = [Line(str(at // 500 + chance.randrange(12)), f"i{n}", at) for n, at in enumerate(times)]
    start = late = 0
    while start < len(lines):
        stop = start + chance.choice([1, 5, 200])
        late, start = late + len(rig.take(lines[start:stop]).late), stop
        if chance.random() < 0.3:
            await rig.restart()
    rig.take([Line("last", "x", 99 * GAP)])
    assert sorted(basket.items for basket in rig.baskets) == obvious(lines, kind == "visit")
    assert late == len(lines) - sum(len(basket.items) for basket in rig.baskets)


def test_what_is_written_grows_with_the_lines_and_what_is_stored_with_the_open_groups():
    rig = Rig()
    for step in range(1, 400):
        rig.take([Line(f"{step}-{n}", "x" * 100, step * 10) for n in range(20)])
    assert len(rig.grouping.open.by_key) == 2000
    assert rig.written < 3 * 8000 * 150
    assert sum(map(len, rig.stored)) < 4 * rig.grouping.open.nbytes


def test_past_the_limit_the_longest_idle_groups_close():
    rig = Rig(max_open_groups=2)
    outcome = rig.take([Line(key, "x", 1) for key in "abacd"])
    assert ([basket.id for basket in rig.baskets], outcome.closed_early) == (["b", "a"], 2)


def test_a_group_of_too_many_lines_is_rejected_and_a_wholesale_one_left_out():
    rig = Rig(max_basket_items=2)
    rig.take([Line("robot", "x", 1)] * (MAX_GROUP_LINES + 5) + [Line("big", n, 1) for n in "abc"])
    outcome = rig.take(
        [Line("fits", n, 1, attributes=("a=b",)) for n in "aab"] + [Line("z", "x", 9 * GAP)]
    )
    [letter] = outcome.dead_letters
    assert (letter.message, "10,005 lines" in letter.reason) == ("robot", True)
    assert ([basket.id for basket in rig.baskets], outcome.tally) == (
        ["fits"],
        {"max_basket_items": 1},
    )


def test_a_time_in_the_far_future_closes_nothing():
    rig = Rig()
    rig.take([Line("a", "x", 1), Line("b", "x", 1), Line("a", "y", 10**14), Line("a", "z", 2)])
    assert (rig.baskets, rig.grouping.open.by_key["a"].size) == ([], 3)


def test_posts_are_split_by_their_own_times_and_not_by_an_outage_or_a_topics_backlog():
    rig = Rig(group_by="user")
    rig.take([Line("ann", "x", 1)], POSTS)
    rig.take([Line("bo", "x", 1), Line("bo", "y", 9 * GAP)], POSTS, stamp=50 * GAP)
    rig.take([Line("cy", "x", 99 * GAP)], TOPIC)
    rig.take([Line("ann", "y", 99 * GAP)], POSTS)
    assert [(basket.id[:3], basket.items) for basket in rig.baskets] == [("bo@", ["x"])]


@pytest.mark.parametrize(
    ("paths", "are_visits"),
    [
        ("userId", True),
        ("customer.id", True),
        ("visitor_id", True),
        ("user.session", False),
        ("customer_id order_no", False),
        ("client.no", False),
        ("after.order_id", False),
    ],
)
def test_the_keys_name_says_whether_it_comes_back(paths, are_visits):
    assert Settings(group_by=paths.split()).groups_are_visits == are_visits
