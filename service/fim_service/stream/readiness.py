"""Whether this process does its job, and if not, what it waits for."""

from fim_service.runtime.outages import Outages


class Readiness:
    def __init__(self) -> None:
        self.outages = Outages()
        self.step: str | None = "starting"
        """What the worker's lifecycle, which alone sets it, does until it is ready again."""

    def why_not(self) -> list[str]:
        reasons = list(dict.fromkeys(self.outages.reasons.values()))
        return reasons or ([self.step] if self.step else [])
