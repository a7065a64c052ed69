"""The history's place. Its options depend on how Arrow pickles a file system, which is private."""

import os
from contextlib import closing

import httpx
import pytest
from pyarrow import fs

from fim_service.history.folder import Folder
from fim_service.patches.arrow_timeouts import with_timeouts
from fim_service.runtime.outages import UnavailableError
from tests.chaos.proxy import Proxy
from tests.servers import HOST, S3Server, free_port


@pytest.mark.parametrize(
    ("url", "changed"),
    [
        (
            "s3://made-up:made-up@shop/history?region=us-east-1&",
            {"request_timeout", "allow_delayed_open"},
        ),
        ("gs://anonymous@shop/history?", {"retry_time_limit"}),
    ],
)
def test_an_object_store_gets_a_time_limit_and_keeps_its_other_options(url, changed, monkeypatch):
    for name, value in S3Server.keys.items():
        monkeypatch.setenv(name, value)
    given, _ = fs.FileSystem.from_uri(f"{url}scheme=http&endpoint_override={HOST}:{free_port()}")
    [before], [after] = (each.__reduce__()[1] for each in (given, with_timeouts(given)))
    assert {name for name in after if after[name] != before[name]} == changed


def test_an_upload_that_fails_leaves_nothing_in_the_bucket(start_server, monkeypatch):
    for name, value in S3Server.keys.items():
        monkeypatch.setenv(name, value)
    s3 = start_server(S3Server())
    with closing(Proxy(s3.port, blocks=lambda request: b"unlucky" in request)) as proxy:
        folder = Folder(s3.url.replace(s3.address, proxy.address))
        with pytest.raises(UnavailableError):
            folder.write("failed", b"unlucky")
        folder.write("whole", b"lucky")
        assert (folder.names(), folder.read("whole")) == (["whole"], b"lucky")
    uploads = httpx.get(f"http://{s3.address}/shop?uploads", trust_env=False).text
    assert "ListMultipartUploadsResult" in uploads
    assert "<Upload>" not in uploads


def test_a_new_folder_is_closed_to_other_users_and_a_given_one_keeps_its_access(tmp_path):
    before = os.umask(0o022)
    try:
        (tmp_path / "given").mkdir()
        for name in ("new", "given"):
            Folder(str(tmp_path / name)).write("_snapshots/1", b"")
    finally:
        os.umask(before)
    assert [(tmp_path / name).stat().st_mode & 0o777 for name in ("new", "given")] == [0o750, 0o755]
