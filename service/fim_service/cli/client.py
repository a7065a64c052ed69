"""The service's HTTP API, as the commands use it."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated, Any, Self

import httpx
from cyclopts import Parameter

from fim_core.errors import InputError
from fim_service.cli.output import CommandError, note
from fim_service.config.trust import is_loopback
from fim_service.runtime.wording import SPELLING_HEADER

LOCAL_URL = "http://127.0.0.1:8000"
Url = Annotated[str, Parameter(env_var="FIM_URL", help="The service's address.")]
Token = Annotated[
    str | None,
    Parameter(
        env_var="FIM_TOKEN",
        help="The service's token. Give it as a variable: other users of a machine can see flags.",
    ),
]

# How long one request is retried: long enough for a restart, or for the counter to catch up.
PATIENCE_SECONDS = 300.0
_RECONNECT_SECONDS = 0.5


class Client:
    def __init__(self, url: str, token: str | None = None) -> None:
        self.url = (url if "://" in url else f"http://{url}").rstrip("/")
        try:
            address = httpx.URL(self.url)
        except httpx.InvalidURL:
            address = httpx.URL()
        if address.scheme not in ("http", "https") or not address.host:
            given = "" if "@" in url else f", not {url!r}"  # It could hold a password.
            raise InputError(f"--url must be an address such as {LOCAL_URL}{given}")
        if "@" in address.raw_path.decode() + address.fragment:
            raise InputError("--url: write a password's / ? # and @ as %2F %3F %23 and %40")
        token = (token or "").strip()
        if not token.isprintable():  # httpx would repeat it in its error.
            raise InputError("--token must not hold a line break or another control character")
        self._place = address.netloc.decode()  # Without any password.
        self._has_connected = False
        headers = {SPELLING_HEADER.encode(): b"flags"}
        if token:
            headers[b"Authorization"] = f"Bearer {token}".encode()
        self._http = httpx.Client(
            base_url=address,
            headers=headers,
            timeout=httpx.Timeout(PATIENCE_SECONDS, connect=5),
            # No proxy can reach this machine's own ports.
            trust_env=not is_loopback(address.host),
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    def is_ready(self) -> bool:
        try:
            return self._http.get("/readyz", timeout=5).is_success
        except httpx.TransportError:
            return False

    def get(self, path: str, query: Mapping[str, Any]) -> httpx.Response:
        return self._ask("GET", path, query)

    def download(
        self, path: str, query: Mapping[str, Any], progress: Callable[[int], None]
    ) -> httpx.Response:
        """As `get`, and tell how many bytes have come."""
        pieces = []
        with self._answer("GET", path, query) as response:
            for piece in response.iter_raw():
                pieces.append(piece)
                progress(response.num_bytes_downloaded)
        return httpx.Response(
            response.status_code, headers=response.headers, content=b"".join(pieces)
        )

    def retract(self, query: Mapping[str, Any], lists: Mapping[str, list[str]]) -> dict[str, Any]:
        response = self._ask("DELETE", "/v1/baskets", query, lists)
        if response.status_code == httpx.codes.ACCEPTED:
            note("The service has stored the request, and is still carrying it out.")
        return self._document(response, "retracted")

    def _ask(
        self, method: str, path: str, query: Mapping[str, Any], body: object = None
    ) -> httpx.Response:
        with self._answer(method, path, query, body) as response:
            response.read()
        return response

    @contextmanager
    def _answer(
        self, method: str, path: str, query: Mapping[str, Any], body: object = None
    ) -> Iterator[httpx.Response]:
        """Yield a successful answer, yet to be read. Parameters that are None are left out."""
        given = {name: value for name, value in query.items() if value is not None}
        try:
            with self._http.stream(
                method, path, params=given, json=body, timeout=PATIENCE_SECONDS
            ) as response:
                if not response.is_success:
                    response.read()
                    raise self._refusal(response)
                yield response
        except httpx.TransportError as error:
            raise self._unreachable(error) from error

    def check_import(self, lines: bytes = b"") -> dict[str, Any]:
        """Ask what would become of these messages, and where the stream stands."""
        request = self._http.build_request("POST", "/v1/imports/check", content=lines)
        return self._post(request, "verdicts", has_ids=True)

    def post_baskets(self, lines: bytes, *, wait: bool, has_ids: bool) -> dict[str, Any]:
        """Send messages, one a line, and return the receipt."""
        request = self._http.build_request(
            "POST",
            "/v1/baskets",
            content=lines,
            params={"wait": "true"} if wait else None,
            headers={"Content-Type": "application/x-ndjson"},
        )
        return self._post(request, "rejected", has_ids)

    def _post(self, request: httpx.Request, expected: str, has_ids: bool) -> dict[str, Any]:
        """Retries where that is safe."""
        deadline, has_waited = time.monotonic() + PATIENCE_SECONDS, False
        while True:
            try:
                response = self._http.send(request)
            except httpx.TransportError as error:
                failure, delay = self._unreachable(error), _RECONNECT_SECONDS
                was_sent = not isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)
                if was_sent and not has_ids:
                    raise CommandError(
                        f"{failure}; without ids, sending again could count baskets twice"
                    ) from error
                if not (was_sent or self._has_connected):
                    raise failure from error
                self._has_connected = True
            else:
                self._has_connected = True
                if response.status_code == httpx.codes.ACCEPTED:
                    note("The baskets are stored, but queries do not show them all yet.")
                if response.is_success or expected in _fields(response):
                    return self._document(response, expected)
                if response.status_code == httpx.codes.NOT_FOUND:
                    raise CommandError(f"{self.stranger()}, or is an older version: upgrade it")
                failure = self._refusal(response)
                retry_after = response.headers.get("Retry-After", "")
                # A 429 took nothing, but a 503 may come after some baskets were stored.
                is_safe = response.status_code == 429 or (response.status_code == 503 and has_ids)
                if not (is_safe and retry_after.isdecimal()):
                    raise failure
                delay = max(float(retry_after), 0.05)
            if time.monotonic() + delay > deadline:
                raise failure
            if not has_waited:
                note(f"Waiting to try again: {failure}")
                has_waited = True
            time.sleep(delay)

    def _document(self, response: httpx.Response, expected: str) -> dict[str, Any]:
        if expected not in (fields := _fields(response)):
            raise self.stranger()
        return fields

    def stranger(self) -> CommandError:
        return CommandError(f"what answers at {self._place} is not a fim service")

    def _unreachable(self, error: httpx.TransportError) -> Exception:
        if isinstance(error, httpx.ConnectError) and not self._has_connected:
            return CommandError(
                f"cannot reach {self._place} ({error}); start `fim serve`, or pass --url"
            )
        return CommandError(f"no answer from {self._place} ({str(error) or type(error).__name__})")

    def _refusal(self, response: httpx.Response) -> Exception:
        detail = _fields(response).get("detail", response.reason_phrase)
        if response.status_code in (400, 422):
            return InputError(str(detail))
        return CommandError(f"{self._place} answered {response.status_code}: {detail}")


def _fields(response: httpx.Response) -> dict[str, Any]:
    try:
        document = response.json()
    except ValueError:
        return {}
    return document if isinstance(document, dict) else {}
