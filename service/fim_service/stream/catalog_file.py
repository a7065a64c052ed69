"""The catalogue, which is read again when its file changes."""

import asyncio
import logging
import stat
import time
from collections.abc import Callable
from pathlib import Path

from fim_core.errors import InputError
from fim_core.io.catalog import Catalog, read_catalog
from fim_service.config.settings import StreamSettings
from fim_service.runtime.wording import with_flags

log = logging.getLogger(__name__)

_CHECK_SECONDS = 0.25
# A file must be left alone for so many checks, or its writer may not have finished.
_QUIET_CHECKS = 3


class CatalogFile:
    def __init__(self, settings: StreamSettings) -> None:
        """Read the file, if one is set. At the start, a bad one is refused."""
        self.path = settings.catalog or settings.labels
        self._has_levels = settings.catalog is not None
        self._name_column, self._never_offer = settings.name_column, settings.never_offer
        self._version = _version(self.path) if self.path else None
        self.catalog = self._read()
        self.read_at = time.time()
        self.problem: str | None = None
        """Why `catalog` is not what the file holds now."""

    async def follow(self, use: Callable[[Catalog], None]) -> None:
        """Call `use` with each later version that can be read."""
        seen, quiet = self._version, 0
        while self.path:
            await asyncio.sleep(_CHECK_SECONDS)
            now = await asyncio.to_thread(_version, self.path)
            seen, quiet = now, quiet + 1 if now == seen else 0
            if now == self._version or quiet < _QUIET_CHECKS:
                continue
            outcome = await asyncio.to_thread(self._try_to_read)
            if await asyncio.to_thread(_version, self.path) != now:
                continue
            self._version = now
            if isinstance(outcome, str):
                self.problem = f"{outcome}; the last good one is still in use"
                log.warning("%s", self.problem[0].upper() + self.problem[1:])
            else:
                self.catalog, self.read_at, self.problem = outcome, time.time(), None
                use(outcome)
                log.info("Read %s again: %r", self.path, outcome)

    def _read(self) -> Catalog:
        catalog = read_catalog(
            self.path,
            levels=self._has_levels,
            name_column=self._name_column,
            report=lambda note: log.warning("%s", with_flags(note)),
        )
        for condition in catalog.checked_never_offer(self._never_offer):
            if catalog.are_offered(catalog.items, (), (condition,)).all():
                log.warning("No item of the catalogue passes --never-offer %r", condition)
        _ = catalog.levels_by_specificity  # Or a request would wait for it.
        return catalog

    def _try_to_read(self) -> Catalog | str:
        try:
            return self._read()
        except InputError as error:
            return with_flags(str(error))
        except Exception as error:  # No file may stop the service.
            return f"cannot read {self.path}: {error!r}"


def _version(path: Path) -> tuple[int, ...] | None:
    """Return what differs once a file is written or replaced, or None if it is gone."""
    try:
        now = path.stat()
    except OSError:
        return None
    is_file = stat.S_ISREG(now.st_mode)  # A pipe can be read only once.
    return (now.st_ino, now.st_size, now.st_mtime_ns, now.st_ctime_ns) if is_file else ()
