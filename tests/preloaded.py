"""What the fork server loads."""

import gc
import threading

import fim_service.cli.serve
import fim_service.history.job
import fim_service.process.host
import fim_service.process.warm_up

fim_service.process.warm_up.warm_up_live()
fim_service.process.warm_up.warm_up_live = lambda: None
# At the lowest priority, a job would wait until the other tests leave a core idle.
fim_service.history.job._LOWEST_PRIORITY = 0
gc.freeze()
# The kernels' pool of threads starts anew in a fork.
others = [thread for thread in threading.enumerate()[1:] if not thread.name.startswith("fim_")]
assert not others, "a fork would lack these threads"
