"""Who may ask: bearer tokens, or without them, nobody who comes through another site's page."""

from fnmatch import fnmatchcase
from secrets import compare_digest

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from fim_service.api.problems import ProblemError
from fim_service.config.settings import ProcessSettings
from fim_service.config.trust import is_loopback

PROBES = ("/healthz", "/readyz")
IS_STRANGER, IS_READER = "fim.is_stranger", "fim.is_reader"
# The page and the reference hold no data, and a browser cannot send a token to load them.
_PUBLIC = ("/", "/docs", "/openapi.json")
_PRIVATE = ("/v1/dead-letters", "/v1/baskets")
_PUBLIC_FOLDER = "/static/"


class Access:
    def __init__(self, app: ASGIApp, settings: ProcessSettings) -> None:
        self._app = app
        self._settings = settings
        hosts = settings.host, settings.advertised_host, *settings.allowed_hosts
        self._hosts = [host.lower() for host in hosts if host]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        check = self._check_token if self._settings.api_token else self._check_site
        refusal = check(scope, headers)
        if refusal and scope["path"] in PROBES:
            # Anyone may probe, but a reason can name our servers or quote a message.
            is_local = is_loopback((scope.get("client") or [""])[0])
            scope[IS_STRANGER] = not is_local or bool(self._check_site(scope, headers))
            refusal = None
        await (refusal.response if refusal else self._app)(scope, receive, send)

    def _check_token(self, scope: Scope, headers: Headers) -> ProblemError | None:
        if _is_public(scope):
            return None
        scheme, _, token = headers.get("authorization", "").partition(" ")
        given = token.strip().encode("latin-1") if scheme.lower() == "bearer" else b""
        may_write, may_read = (
            bool(known) and compare_digest(given, (known or "").encode())
            for known in (self._settings.api_token, self._settings.read_token)
        )
        if may_write:
            return None
        if not may_read:
            detail = "Send a valid token, as `Authorization: Bearer TOKEN` or with --token"
            return ProblemError(401, detail, {"WWW-Authenticate": "Bearer"})
        if scope["method"] not in ("GET", "HEAD") or scope["path"].startswith(_PRIVATE):
            return ProblemError(403, "The read token cannot write, nor see dead letters or orders")
        scope[IS_READER] = True
        return None

    def _check_site(self, scope: Scope, headers: Headers) -> ProblemError | None:
        # Another site can point its own name at this address, but cannot change the Host sent.
        authority = headers.get("host", "").lower()
        name = authority[1:].partition("]")[0] if authority[:1] == "[" else authority.split(":")[0]
        if not (is_loopback(name) or any(fnmatchcase(name, host) for host in self._hosts)):
            return ProblemError(403, f"The host name {name!r} is not in --allowed-hosts")
        is_foreign = headers.get("sec-fetch-site") in ("cross-site", "same-site")
        origin = headers.get("origin")
        if origin is not None and origin.lower().partition("://")[2] != authority:
            is_foreign = True
        if is_foreign and not _is_public(scope):
            return ProblemError(403, "Another site's page may not use this service")
        return None


def _is_public(scope: Scope) -> bool:
    path: str = scope["path"]
    return path in _PUBLIC or path.startswith(_PUBLIC_FOLDER)
