"""Runs a snapshot job in another process, so that it can neither stall nor crash the worker."""

import asyncio
import sys
from contextlib import suppress
from subprocess import PIPE

import msgspec
import psutil

from fim_service.store.history import Snapshot, SnapshotJob

# The interpreter, the libraries and the compiler, beside what the miner is given.
_OVERHEAD_BYTES = 768 << 20
_LOWEST_PRIORITY = 19


class JobError(Exception):
    """Why a job gave no snapshot."""


async def run_in_process(job: SnapshotJob, seconds: float) -> Snapshot:
    command = [sys.executable, "-P", "-m", "fim_service.history.job"]
    try:
        process = await asyncio.create_subprocess_exec(
            *command, stdin=PIPE, stdout=PIPE, stderr=PIPE
        )
    except OSError as error:
        raise JobError(f"its process could not start: {error}") from error
    assert process.stdin
    assert process.stdout
    assert process.stderr
    outputs = asyncio.gather(process.stdout.read(), process.stderr.read(), process.wait())
    try:
        # The pipe stays open: its end tells the job that the worker has died.
        process.stdin.write(msgspec.json.encode(job) + b"\n")
        with suppress(psutil.Error):
            await _watch(psutil.Process(process.pid), outputs, job, seconds)
        result, errors, status = await asyncio.shield(outputs)
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        process.stdin.close()
        await outputs
    if status < 0:
        raise JobError(f"its process was ended by signal {-status}")
    if status:
        raise JobError(errors.decode(errors="replace").strip().rpartition("\n")[2])
    return msgspec.json.decode(result, type=Snapshot)


async def _watch(
    process: psutil.Process,
    done: asyncio.Future[tuple[bytes, bytes, int]],
    job: SnapshotJob,
    seconds: float,
) -> None:
    process.nice(_LOWEST_PRIORITY)
    while not done.done():
        if job.snapshot.seconds_running() > seconds:
            raise JobError(f"it passed --snapshot-timeout ({seconds:g} s)")
        if process.memory_info().rss > job.memory + _OVERHEAD_BYTES:
            raise JobError(f"it passed --snapshot-memory ({job.memory:,} bytes)")
        await asyncio.wait([done], timeout=0.1)
