"""The life of one process: follow the store, stand for election, own the stream, and again."""

import asyncio
import logging

from fim_service.ingest.election import Election, GroupElection, LeaseElection
from fim_service.runtime.outages import UnavailableError, first_leaf
from fim_service.runtime.tasks import first_of
from fim_service.store.base import FencedError, RefusedError
from fim_service.stream.state import State
from fim_service.worker.recovery import check_history
from fim_service.worker.term import TERM, serve_term
from fim_service.worker.views import follow_store

log = logging.getLogger(__name__)

_HANDOVER_SECONDS = 6
_CHECK_SECONDS = 1


async def run_worker(state: State, stopping: asyncio.Event) -> None:
    """Run until `stopping` is set. Raises RefusedError, perhaps in a group."""
    try:
        checking = state.outages.wait_out("store", state.store.check)
        await first_of(checking, stopping.wait())
        async with asyncio.TaskGroup() as tasks:
            watchers = [tasks.create_task(run(state)) for run in (follow_store, _check_store)]
            if state.settings.role == "api":
                await first_of(_await_first_view(state), stopping.wait())
                await stopping.wait()
            while not stopping.is_set():
                await _stand_once(state, stopping)
            for task in watchers:
                task.cancel()
    finally:
        await state.store.aclose()


async def _check_store(state: State) -> None:
    """A Redis can come back with other settings."""
    while True:
        await asyncio.sleep(_CHECK_SECONDS)
        try:
            await state.store.check()
        except (UnavailableError, RefusedError) as error:
            state.outages.begin("store", str(error))
        else:
            state.outages.end("store")


async def _await_first_view(state: State) -> None:
    state.starting = "waiting for a worker to publish its first view"
    while not state.has_view:  # noqa: ASYNC110
        await asyncio.sleep(0.05)
    state.starting = None


async def _stand_once(state: State, stopping: asyncio.Event) -> None:
    state.starting = "looking for the history"
    await first_of(state.outages.wait_out("history", lambda: check_history(state)), stopping.wait())
    election: Election
    if state.settings.kafka:
        election = GroupElection(state.outages, state.settings)
    else:
        election = LeaseElection(state.outages, state.store)
    try:
        async with asyncio.TaskGroup() as tasks:
            standing = tasks.create_task(first_of(election.run()))
            await first_of(_stand_by(state, election), election.won.wait(), stopping.wait())
            if not stopping.is_set():
                await first_of(
                    serve_term(state, election, stopping),
                    election.lost.wait(),
                    _overdue(state, stopping),
                )
            standing.cancel()
    except* FencedError:
        log.warning("The store has another owner, or has gone back in time; reloading")
    except* UnavailableError as errors:
        state.outages.begin(TERM, str(first_leaf(errors)))
        await first_of(asyncio.sleep(_CHECK_SECONDS), stopping.wait())


async def _stand_by(state: State, election: Election) -> None:
    state.starting = "waiting to learn which worker owns the stream"
    while not (election.has_living_rival and state.has_view):  # noqa: ASYNC110
        await asyncio.sleep(0.05)
    log.info("Standing by, as another worker owns the stream")
    state.starting = None
    state.outages.end(TERM)
    await election.won.wait()


async def _overdue(state: State, stopping: asyncio.Event) -> None:
    """Return when a clean stop is not worth waiting for. The journal has everything anyway."""
    await stopping.wait()
    if state.owner is not None:
        await asyncio.sleep(_HANDOVER_SECONDS)
