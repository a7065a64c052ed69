"""The errors that the library raises on purpose."""


class InputError(ValueError):
    """Bad data or a bad option. The message is one line, fit to show to a user."""


class TooLargeError(InputError):
    """A result, or the work towards it, would outgrow the memory that it was given."""

    def __init__(self, problem: str, advice: str | None = None) -> None:
        super().__init__(f"{problem}; {advice}" if advice else problem)
        self.problem = problem
        """The message without its advice, which names the options of `fim mine`."""

    @classmethod
    def for_result(cls, memory: int) -> "TooLargeError":
        return cls(
            f"the result would outgrow the memory limit of {memory / 2**20:,.4g} MiB",
            "try a higher support, --max-size or --kind closed, or raise --memory",
        )


class TooSlowError(InputError):
    """The work has passed the time that it was given."""
