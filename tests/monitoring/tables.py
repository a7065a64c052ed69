"""What a table panel shows, worked out by Grafana's own libraries under Node."""

import json
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.servers import MissingServerError

_SCRIPT = Path(__file__).parent / "grafana/tables.cjs"
_LIBRARIES = Path(sys.prefix, "grafana")


@contextmanager
def grafana_tables():
    """Yields a function from a panel and its queries' results to its frames, as columns by name."""
    if not (_LIBRARIES / "installed").exists():
        raise MissingServerError("Grafana's libraries are not installed: `make test` does that")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(["node", _SCRIPT, _LIBRARIES], **pipes) as node:

        def frames_of(panel, results):
            print(json.dumps({"panel": panel, "results": results}), file=node.stdin, flush=True)
            return json.loads(node.stdout.readline())

        yield frames_of
