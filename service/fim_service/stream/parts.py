"""The parts of a stream in one process. Only what puts things together holds them all."""

from fim_service.config.settings import Settings
from fim_service.runtime.outages import Outages
from fim_service.runtime.threads import QueryThreads
from fim_service.runtime.timings import Timings
from fim_service.stream.answers import Answers
from fim_service.stream.catalog_file import CatalogFile
from fim_service.stream.live_view import LiveView
from fim_service.stream.ownership import Ownership
from fim_service.stream.recent import Recent
from fim_service.stream.storage import Storage


class Stream:
    def __init__(self, settings: Settings, catalog_file: CatalogFile | None = None) -> None:
        self.settings = settings
        self.timings = Timings()
        self.outages = Outages()
        self.step: str | None = "starting"
        """What the worker's lifecycle, which alone sets it, does until it is ready again."""
        self.ownership = Ownership(can_own=settings.role != "api")
        self.storage = Storage(settings)
        self.catalog_file = catalog_file or CatalogFile(settings)
        self.live = LiveView(settings, self.catalog_file.catalog)
        self.recent = Recent(settings, self.live, self.storage)
        self.threads = QueryThreads(2)
        self.answers = Answers(self.live, self.recent, self.storage, self.threads, self.timings)

    def why_not_ready(self) -> list[str]:
        reasons = list(dict.fromkeys(self.outages.reasons.values()))
        return reasons or ([self.step] if self.step else [])
