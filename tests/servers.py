"""Real servers on 127.0.0.1 and free ports, for tests and benchmarks.

Each is a context manager that starts on entry and stops on exit. In between it can be killed,
paused, and started again on the same port and folder.
"""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

import httpx
import redis

HOST = "127.0.0.1"
PATIENCE_SECONDS = 60


class MissingServerError(Exception):
    """A server's program is not installed."""


def free_port():
    with socket.create_server((HOST, 0)) as listener:
        return listener.getsockname()[1]


_tls_context = cache(httpx.create_ssl_context)  # It takes longer than many a test.


def wait_until(predicate, timeout=PATIENCE_SECONDS):
    """Returns the first true value of `predicate()`."""
    deadline, pause = time.monotonic() + timeout, 0.02
    while not (value := predicate()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"{predicate.__qualname__} was still false after {timeout} s")
        time.sleep(pause)
        pause = min(1.1 * pause, 0.1)  # Asking takes time from the tests that run meanwhile.
    return value


class Server:
    """A child process that listens on `port`, works in `folder` and logs there."""

    start_timeout = PATIENCE_SECONDS

    def __init__(self, folder=None, port=None):
        self._owns_folder = folder is None
        self.folder = Path(folder or tempfile.mkdtemp(prefix="fim-test-")).resolve()
        self.folder.mkdir(parents=True, exist_ok=True)
        self.port = port or free_port()
        self.address = f"{HOST}:{self.port}"
        self.name = f"{type(self).__name__}-{self.port}"
        self.environment = dict(os.environ)
        self.process = None
        self._log_path = self.folder / f"{self.name}.log"
        self._log_path.touch()

    def command(self):
        raise NotImplementedError

    def is_ready(self):
        with socket.socket() as probe:
            return probe.connect_ex((HOST, self.port)) == 0

    @property
    def log(self):
        """Everything printed so far, over all starts."""
        return self._log_path.read_text(errors="replace")

    @property
    def running(self):
        return self.process is not None and self.process.poll() is None

    def launch(self, command):
        with self._log_path.open("ab") as log:
            pipes = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            return subprocess.Popen(command, cwd=self.folder, env=self.environment, **pipes)

    def start(self, wait=True):
        assert not self.running, f"{self.name} is already running"
        self.process = self.launch([str(word) for word in self.command()])
        if wait:
            try:
                self.wait_until(self.is_ready, self.start_timeout)
            except BaseException:
                self.kill()
                raise
        return self

    def wait_until(self, predicate, timeout=PATIENCE_SECONDS):
        """Returns the first true value of `predicate()`; fails at once if the process exits."""

        def check():
            exit_code = self.process.poll()
            value = predicate()
            if not value and exit_code is not None:
                raise ChildProcessError(f"{self.name} exited with {exit_code}")
            return value

        check.__qualname__ = predicate.__qualname__
        try:
            return wait_until(check, timeout)
        except Exception as error:
            error.add_note(f"The log of {self.name} ends:\n{self.log[-4000:]}")
            raise

    def wait_for_exit(self, timeout=PATIENCE_SECONDS):
        self.wait_until(lambda: not self.running, timeout)
        return self.process.returncode

    def stop(self):
        """Sends SIGTERM and returns the exit code."""
        self.resume()
        self.process.terminate()
        try:
            return self.wait_for_exit()
        finally:
            self.kill()

    def kill(self):
        """Sends SIGKILL."""
        self.process.kill()
        self.process.wait()

    def pause(self):
        self.process.send_signal(signal.SIGSTOP)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)

    def restart(self, wait=True):
        """Stops the server if it runs, and starts it on the same port and folder."""
        self.stop()
        return self.start(wait)

    def close(self):
        """Ends the process for good, and removes the folder unless the caller gave it."""
        if self.running:
            self.kill()
        if self._owns_folder:
            shutil.rmtree(self.folder, ignore_errors=True)

    def __enter__(self):
        try:
            return self if self.running else self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *exception):
        self.close()


class RedisServer(Server):
    """A durable Redis. `extra_config` holds lines of redis.conf, such as "appendonly no"."""

    def __init__(self, folder=None, *extra_config):
        self._program = shutil.which("redis-server")
        if self._program is None:
            raise MissingServerError("redis-server is not installed")
        super().__init__(folder)
        self.extra_config = extra_config
        self.url = f"redis://{self.address}/0"

    def command(self):
        lines = [f"bind {HOST}", f"port {self.port}", 'save ""']
        lines += ["appendonly yes", "appendfsync always", *self.extra_config]
        config = self.folder / "redis.conf"
        config.write_text("\n".join(lines) + "\n")
        return [self._program, config]

    def is_ready(self):
        if not super().is_ready():
            return False
        with redis.Redis(HOST, self.port) as client:
            try:
                return client.ping()
            except redis.AuthenticationError:
                return True
            except redis.BusyLoadingError:
                return False


class S3Server(Server):
    """Moto's S3, with one bucket. `url` and `keys` keep a client from looking anywhere else."""

    keys = {
        "AWS_ACCESS_KEY_ID": "made-up",
        "AWS_SECRET_ACCESS_KEY": "made-up-secret",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }

    def __init__(self):
        super().__init__()
        self.environment |= self.keys
        self.url = (
            f"s3://shop/history?endpoint_override={self.address}&scheme=http&region=us-east-1"
        )

    def command(self):
        return [sys.executable, "-m", "moto.server", "--host", HOST, "--port", self.port]

    def is_ready(self):
        return super().is_ready() and httpx.put(f"http://{self.address}/shop", trust_env=False)


class Prometheus(Server):
    """Scrapes `targets` every second, with the job name and alert rules that we ship."""

    def __init__(self, targets):
        self._program = shutil.which("prometheus")
        if self._program is None:
            raise MissingServerError("prometheus is not installed")
        super().__init__()
        self._config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [str(Path(__file__).parents[1] / "service/prometheus/alerts.yml")],
            "scrape_configs": [{"job_name": "fim", "static_configs": [{"targets": targets}]}],
        }

    def command(self):
        (self.folder / "prometheus.yml").write_text(json.dumps(self._config))
        files = ["--config.file=prometheus.yml", "--storage.tsdb.path=data"]
        return [self._program, *files, f"--web.listen-address={self.address}"]

    def is_ready(self):
        return super().is_ready() and self._get("/-/ready").is_success

    def query(self, expression):
        """The labels and the value of each row."""
        response = self._get("/api/v1/query", query=expression)
        assert response.is_success, f"{expression}: {response.text}"
        return [
            (row["metric"], float(row["value"][1])) for row in response.json()["data"]["result"]
        ]

    def _get(self, path, **parameters):
        url = f"http://{self.address}{path}"
        return httpx.get(url, params=parameters, trust_env=False)


class Service(Server):
    """`fim serve` with the given options. FIM_* variables come from `env` alone."""

    start_timeout = 300  # The first start compiles the kernels.

    def __init__(self, *serve_options, env=None, folder=None, port=None):
        super().__init__(folder, port)
        self.options = serve_options
        self.data_dir = self.folder / "data"
        self.url = f"http://{self.address}"
        self.http = httpx.Client(
            base_url=self.url, timeout=PATIENCE_SECONDS, trust_env=False, verify=_tls_context()
        )
        inherited = {
            name: value for name, value in os.environ.items() if not name.startswith("FIM_")
        }
        self.environment = inherited | {"PYTHONUNBUFFERED": "1"} | (env or {})

    def command(self):
        place = ["--port", self.port, "--data-dir", self.data_dir]
        return [sys.executable, "-m", "fim_service", "serve", *place, *self.options]

    def is_ready(self):
        return self._get("/readyz") is not None

    def baskets(self):
        """The number of baskets that queries show, or None while the service does not answer."""
        response = self._get("/v1/itemsets?limit=1")
        return None if response is None else response.json()["window"]["baskets"]

    def wait_for_baskets(self, count, timeout=PATIENCE_SECONDS):
        """Waits until queries show at least `count` baskets, and returns how many they show."""
        shown = None

        def shows_enough():
            nonlocal shown
            shown = self.baskets()
            return shown is not None and shown >= count

        try:
            self.wait_until(shows_enough, timeout)
        except TimeoutError as error:
            error.add_note(f"Queries show {shown} of {count} baskets.")
            raise
        return shown

    def _get(self, path):
        with suppress(httpx.TransportError):
            if (response := self.http.get(path)).is_success:
                return response
        return None

    def close(self):
        self.http.close()
        super().close()
