"""How Arrow pickles a file system is not public, and the history's time limits depend on it."""

import pytest
from pyarrow import fs

from fim_service.history.folder import impatient
from tests.servers import HOST, S3Server, free_port


@pytest.mark.parametrize(
    ("url", "limit"),
    [
        ("s3://made-up:made-up@shop/history?region=us-east-1&", "request_timeout"),
        ("gs://anonymous@shop/history?", "retry_time_limit"),
    ],
)
def test_an_object_store_gets_a_time_limit_and_keeps_its_other_options(url, limit, monkeypatch):
    for name, value in S3Server.keys.items():
        monkeypatch.setenv(name, value)
    given, _ = fs.FileSystem.from_uri(f"{url}scheme=http&endpoint_override={HOST}:{free_port()}")
    [before], [after] = (each.__reduce__()[1] for each in (given, impatient(given)))
    assert [name for name in after if after[name] != before[name]] == [limit]
