"""What the fork server loads."""

import threading

import fim_service.cli.serve
import fim_service.process.host
import fim_service.process.warm_up

fim_service.process.warm_up.warm_up_live()
# The kernels' pool of threads starts anew in a fork.
others = [thread for thread in threading.enumerate()[1:] if not thread.name.startswith("fim_")]
assert not others, "a fork would lack these threads"
