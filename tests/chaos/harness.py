"""One run: publish, strike in rounds, let the service settle, and check what it kept."""

import random
import re
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

from fim_service.store.history import Snapshots
from tests.chaos.checker import check
from tests.chaos.faults import EVERYTHING, FAULTS, Scene
from tests.chaos.findings import from_store, read_stored, recounted_by, served_by
from tests.chaos.publishing import Publisher
from tests.chaos.rig import LAYOUTS, Rig
from tests.servers import wait_until

_RECOVERY_SECONDS = 240
_ALARMS = re.compile(r".*(?:broken bounds|Traceback).*")


class Outcome(NamedTuple):
    problems: dict[str, str]
    faults: Counter
    facts: dict[str, int]


def plan(layout, seed, count):
    """Yields rounds of up to three faults that overlap, `count` faults in all."""
    chance, has = random.Random(seed), LAYOUTS[layout]._asdict()
    kinds = [name for name, fault in FAULTS.items() if has.get(fault.needs, True)]
    while count:
        drawn = chance.choices(kinds, [FAULTS[name].weight for name in kinds], k=min(count, 3))
        by_part = {FAULTS[name].part: name for name in drawn[: chance.choice([1, 2, 3, 3])]}
        names = [by_part[EVERYTHING]] if EVERYTHING in by_part else list(by_part.values())
        count -= len(names)
        yield names


def run(layout, seed, rounds, folder, say=print, groups_lines=True, ends_with_snapshot=False):
    """The seed fixes the baskets and the faults' lengths, but not the scheduler's choices."""
    struck = Counter()
    with Rig(layout, folder, groups_lines=groups_lines) as rig:
        with Publisher(rig, seed) as publisher, ThreadPoolExecutor(3) as threads:
            for number, names in enumerate(rounds):
                owner = _working_owner(rig, publisher)
                chance = random.Random(f"{seed} round {number}")
                if chance.random() < 0.5:
                    _await_rotation(rig, chance)
                say(f"{struck.total():4} {' + '.join(names)} (the owner is {owner.name})")
                scenes = [
                    Scene(rig, publisher, owner, random.Random(chance.random())) for _ in names
                ]
                list(threads.map(lambda name, scene: FAULTS[name].strike(scene), names, scenes))
                struck.update(names)
            _working_owner(rig, publisher)
        if ends_with_snapshot:
            _await_snapshot(rig)
        problems, facts = conclude(rig, publisher)
    return Outcome(problems, struck, facts)


def _working_owner(rig, publisher):
    """Waits until baskets are taken again, so that each round strikes a service at work."""
    posts = publisher.acknowledged_posts

    def service_takes_baskets():
        for node in rig.nodes:
            assert node.running, f"{node.name} exited by itself:\n{node.log[-4000:]}"
        return publisher.acknowledged_posts > posts + 8 and rig.owner()

    return wait_until(service_takes_baskets, _RECOVERY_SECONDS)


def _await_rotation(rig, chance):
    """Returns as a file is begun, or in the moments after: its record, checkpoint, trim and job."""
    before, deadline = set(rig.volume.iterdir()), time.monotonic() + 2
    while before.issuperset(rig.volume.iterdir()) and time.monotonic() < deadline:
        time.sleep(0.003)
    time.sleep(chance.choice([0, 0.005, 0.02, 0.06]) * chance.random())


def _await_snapshot(rig):
    """Faults end most jobs, so this may be the only one that follows all the retractions."""
    owner = wait_until(rig.owner, _RECOVERY_SECONDS)
    end = wait_until(owner.status, _RECOVERY_SECONDS)["journalled"]
    owner.http.post("/v1/snapshots").raise_for_status()

    def is_done():
        jobs = from_store(rig, Snapshots.load).jobs
        return any(job.state == "done" and job.end >= end for job in jobs) or time.sleep(0.5)

    wait_until(is_done, _RECOVERY_SECONDS)


def conclude(rig, publisher, patience=_RECOVERY_SECONDS):
    """Lets the service settle, stops it, and returns the problems and some facts of the run."""
    ledger, in_topic = publisher.ledger, publisher.records
    nodes = [node for node in rig.nodes if node.running]

    def is_settled():
        statuses = [node.status() for node in nodes]
        return all(
            status.get("ready")
            and not status["window"]["stale"]
            and sum(status["offsets"].values()) >= in_topic
            and not (status["open_groups"] or status["pending"])
            and status["journalled"] - status["retracted"] == status["window"]["baskets"]
            and status["window"]["baskets"] == statuses[0]["window"]["baskets"]
            for status in statuses
        )

    def settles():
        """Late lines correct their orders only with the next rotation."""
        for node in nodes:
            if (status := node.status()).get("pending") and status["role"] == "owner":
                node.http.post("/v1/snapshots")
        return is_settled() or time.sleep(0.1)

    problems = {"the service did not settle": f"within {patience} s"}
    with suppress(TimeoutError):
        wait_until(settles, patience)
        problems = {}
    views = {node.name: served_by(node) for node in nodes}
    recounts = {node.name: recounted_by(node) for node in nodes}
    late_lines = nodes[0].status().get("late_lines", 0)
    # The owner goes last, so that its checkpoint is the one that is checked.
    for node in sorted(nodes, key=lambda node: node.is_owner()):
        if code := node.stop():
            problems[f"{node.name} did not stop cleanly"] = f"exit code {code}"
    stored = read_stored(rig)
    problems |= check(ledger, stored, views, recounts)
    logs = "".join(node.log for node in rig.nodes)
    if alarms := _ALARMS.findall(logs):
        problems["alarms in the logs"] = f"{len(alarms)}, such as {alarms[0][:2000]}"
    return problems, {
        "published": len(ledger),
        "acknowledged": sum(sent.is_acknowledged for sent in ledger.values()),
        "from the topic": in_topic,
        "stored": len(stored.rows),
        "grouped": sum(sent.is_grouped for sent in ledger.values()),
        "with every line in time": sum(sent.in_time == set(sent.items) for sent in ledger.values()),
        "late lines": late_lines,
        "taken back": stored.retracted,
        "erased with a customer or an id": sum(sent.is_kept_out for sent in ledger.values()),
        "corrected": sum(sent.version > 0 for sent in ledger.values()),
        "older": sum(number < 0 for number in ledger),
        "revisions": logs.count("Wrote the changes"),
        "confirmed as taken back": sum(bool(sent.retracted_at) for sent in ledger.values()),
        "terms": logs.count("Owning the stream"),
        "fenced": logs.count("has another owner"),
        "rotations": logs.count("Rotated "),
        "snapshots": len(re.findall(r"Snapshot \d+ has", logs)),
        "snapshots recounted": len(stored.snapshots),
        "replies dropped": rig.redis_proxy.replies_dropped if rig.redis else 0,
    }
