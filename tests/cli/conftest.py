import json

import pytest

from tests.stand_in import JsonHandler, serving

EMPTY_STREAM = {"is_empty": True, "timezone": "UTC", "verdicts": {}} | dict.fromkeys(
    ["clock", "half_life_seconds", "forgotten_until"]
)


@pytest.fixture
def orders(tmp_path):
    path = tmp_path / "orders.csv"
    path.write_text("tea,jam\n" * 7 + "oat\n" * 3)
    return path


class ScriptedHandler(JsonHandler):
    def answer(self):
        lines = self.rfile.read(int(self.headers.get("Content-Length", 0))).splitlines()
        if self.path == "/v1/imports/check":
            return self.reply(200, EMPTY_STREAM)
        self.server.requests.append((self.path, [json.loads(line) for line in lines]))
        receipt = 200, {"accepted": len(lines), "duplicates": 0, "rejected": []}
        reply = self.server.script.pop(0) if self.server.script else receipt
        if reply != "hang up":
            self.reply(*reply)
        return None

    do_GET = do_POST = answer


@pytest.fixture
def scripted():
    """A server for the failures that a real one cannot be asked for.

    It plays `script`, of (status, document) or "hang up", and then accepts everything.
    """
    with serving(ScriptedHandler) as server:
        server.script, server.requests = [], []
        server.url = f"http://{server.address}"
        yield server
