"""Made-up rows in the shapes that people bring, and following a message's advice on them."""

from collections import Counter
from itertools import combinations
from pathlib import Path

import pytest

from fim_core import InputError, read_baskets
from fim_core.io.options import ReadingOptions

INPUTS = Path(__file__).with_name("inputs")
SIX = [
    ["Jam", "Oat cake", "Tea"],
    ["Jam", "Tea"],
    ["Tea"],
    ["Jam", "Oat cake"],
    ["Fig", "Jam", "Tea"],
    ["Fig", "Oat cake"],
]


def by_name(baskets):
    return [sorted(baskets.labels.get(item, item) for item in its) for its in baskets.to_lists()]


def pairs(baskets):
    return Counter(pair for items in by_name(baskets) for pair in combinations(items, 2))


def stopped(source, **options):
    with pytest.raises(InputError) as raised:
        read_baskets(source, **options)
    return raised.value


def stop(source, **options):
    return str(stopped(source, **options))


def with_answers(options, answers):
    answered = ReadingOptions.of(options)
    for answer in answers:
        answered = answered.answered(answer)
    return answered.given()


def follow(source, words="", **options):
    """Reads `source`, which must stop, again with the first answer that has these words."""
    error = stopped(source, **options)
    answers = [each for each in error.questions[0].answers if words in str(each)]
    assert answers, error
    assert str(answers[0]) in str(error)
    return read_baskets(source, **with_answers(options, answers[:1]))


def follow_all(source, **options):
    """Reads `source`, which must stop only once, with the first answer to each question."""
    answers = [question.answers[0] for question in stopped(source, **options).questions]
    return read_baskets(source, **with_answers(options, answers))
