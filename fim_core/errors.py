"""The errors that the library raises on purpose, and how its messages name an option.

A message names an option as a Python caller would pass it, in backticks: `item_column=`, or with a
value, `encoding='cp1252'`. Other front ends give `reword` their own spelling.
"""

import re
from ast import literal_eval
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
# Users' text is in quotes, and is matched first so that it stays as it is.
_MENTION = re.compile(
    rf"(?<!\w)(?:{_QUOTED})|`(?P<option>[a-z_]+)="
    rf"(?P<value>{_QUOTED}|\[(?:(?:{_QUOTED}),? ?)+\]|True|False|[\d.]*)`"
)


class Answer(NamedTuple):
    """Options that settle a question. A list adds to what a repeatable option already has."""

    options: Mapping[str, Any]
    when: str = ""
    """When it is the right one, such as "if they are two orders"."""

    def __str__(self) -> str:
        mentions = [f"`{name}={value!r}`" for name, value in self.options.items()]
        return " ".join([*mentions, self.when]).strip()


class Question(NamedTuple):
    """What the reader cannot tell by itself. The likeliest answer comes first.

    >>> print(Question("7 has two stores", [Answer({"merge_orders": True}, "if it is one order")]))
    7 has two stores; pass `merge_orders=True` if it is one order
    """

    cause: str
    answers: Sequence[Answer] = ()

    @property
    def advice(self) -> str | None:
        return "pass " + ", or ".join(map(str, self.answers)) if self.answers else None

    def __str__(self) -> str:
        return f"{self.cause}; {self.advice}" if self.answers else self.cause


class InputError(ValueError):
    """Bad data or a bad option. The message is one line, fit to show to a user."""

    def __init__(
        self,
        cause: str,
        advice: str | None = None,
        *,
        choices: Iterable[str] = (),
        questions: Iterable[Question] = (),
    ) -> None:
        super().__init__(f"{cause}; {advice}" if advice else cause)
        self.cause = cause
        self.advice = advice
        self.choices = tuple(choices)
        """The values that `option` could have, if they can be listed."""
        self.questions = tuple(questions)
        """All that the message asks, as data."""

    def within(self, place: str) -> "InputError":
        """Return the same error, with a place such as "cannot read a.csv" before its cause."""
        cause = f"{place}: {self.cause}"
        return InputError(cause, self.advice, choices=self.choices, questions=self.questions)

    def asking(self, more: Sequence[Question]) -> "InputError":
        """Return the same error, with further questions after its own."""
        advice = ". Also, ".join(map(str, [self.advice, *more])) if more else self.advice
        questions = (*self.questions, *more)
        return InputError(self.cause, advice, choices=self.choices, questions=questions)

    @cached_property
    def option(self) -> str | None:
        """The option that settles it: unless it is set, the first in the advice or the cause."""
        for text in (self.advice or "", self.cause):
            for found in _MENTION.finditer(text):
                if found["option"]:
                    return found["option"]
        return None


class TooLargeError(InputError):
    """A result, or the work towards it, would outgrow the memory that it was given."""

    @classmethod
    def for_result(cls, memory: int) -> "TooLargeError":
        return cls(
            f"the result would outgrow the memory limit of {memory / 2**20:,.4g} MiB",
            "try a higher `min_support=`, a `max_size=` or `kind='closed'`, or raise `memory=`",
        )


class TooSlowError(InputError):
    """The work has passed the time that it was given."""


def ask(cause: str, *answers: Answer, choices: Iterable[str] = ()) -> InputError:
    """Return the error that stops a reading with this question."""
    question = Question(cause, answers)
    return InputError(cause, question.advice, choices=choices, questions=[question])


def reword(message: str, spell: Callable[[str, object], str]) -> str:
    """Replace each option that a message names by `spell(option, value)`. No value is None.

    >>> reword("raise `min_count=`, not '`limit=`'", lambda option, _: option.upper())
    "raise MIN_COUNT, not '`limit=`'"
    """

    def respell(found: re.Match[str]) -> str:
        if not found["option"]:
            return found[0]
        try:
            value = literal_eval(found["value"] or "None")
        except (SyntaxError, ValueError):
            return found[0]
        return spell(found["option"], value)

    return _MENTION.sub(respell, message)
