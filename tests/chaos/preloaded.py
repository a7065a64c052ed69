"""What the fork server loads."""

import threading

import fim_service.cli.serve
import fim_service.process.host
import fim_service.process.warm_up

fim_service.process.warm_up.warm_up_live()
assert threading.active_count() == 1, "a fork would lack the other threads"
