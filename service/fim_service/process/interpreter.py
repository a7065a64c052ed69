"""What a long-running Python process needs: tuning, memory given back, and stacks on request."""

import asyncio
import ctypes
import faulthandler
import gc
import sys
import traceback


async def return_free_memory() -> None:
    """With glibc, each thread would keep the most memory that any one of its jobs has needed."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        await asyncio.to_thread(trim, 0)


def tune_interpreter() -> None:
    # The counter's thread needs the GIL for moments between kernels, and should not wait 5 ms.
    sys.setswitchinterval(0.0005)
    # Records come and go by the thousand with no cycles, so frequent collections find nothing.
    gc.freeze()
    gc.set_threshold(50_000, 20, 100)


def print_stacks() -> None:
    """Show where each thread and task is, but no variables: secrets are among them."""
    faulthandler.dump_traceback()
    for task in asyncio.all_tasks():
        for frame in task.get_stack():
            traceback.print_stack(frame, limit=1)
