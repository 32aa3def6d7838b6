"""Signs that labels are not the classes which their writer meant, in a file or in a program."""

import re
from collections import Counter
from collections.abc import Iterator

from fastmocu._tables.cells import decimal_marks, plain_number

MEASUREMENT_ADVICE = "For measurements, use models.GaussianRegression"


class LabelWarning(UserWarning):
    """Some labels may not be the classes that were meant."""


def doubts(times: Counter[str]) -> Iterator[str]:
    """Word the doubts about classes that a program has told, with these numbers of labels."""
    if look_measured(times, typed=False):
        yield (
            "the labels look like measurements, but each different number counts as a class of "
            f"its own. {MEASUREMENT_ADVICE}"
        )
    if tagged := next(with_several_tags(times), None):
        yield (
            f"{tagged!r} looks like several tags, but counts as one class. For tags, use "
            "GaussianProcess(multilabel=True), and tell a list of them for each row"
        )
    for rare, common in slips(times):
        yield f"{rare!r} counts as a class. If it is a slip for {common!r}, correct it"


def look_measured(times: Counter[str], typed: bool) -> bool:
    """Say whether the labels are mostly numbers that seldom recur, and no numbering of classes.

    People seldom number many classes, so `typed` labels count as a numbering only from 0 or 1.
    """
    values = [float(plain_number(w, marks[0])) for w in times if (marks := decimal_marks(w))]
    if len(values) < max(10, 0.7 * times.total()):
        return False
    low, high = min(values), max(values)
    starts_low = 0 <= low <= 1 if typed else -1 <= low <= 0.4 * high
    return not (starts_low and high < 200 and all(map(float.is_integer, values)))


def has_tags(word: str) -> bool:
    return bool(re.search(r"\w\s*[|;]\s*\w", word))


def with_several_tags(times: Counter[str]) -> Iterator[str]:
    """Find labels with a bar or a semicolon, or that list other classes, or another's parts."""
    parts = {word: frozenset(re.split(r"\s*[,+/&#]\s*", word)) for word in times}
    orders = Counter(parts.values())
    for word, own in parts.items():
        is_list = len(own) > 1 and (orders[own] > 1 or all(part in times for part in own))
        if has_tags(word) or (is_list and not decimal_marks(word)):
            yield word


def slips(times: Counter[str]) -> Iterator[tuple[str, str]]:
    """Pair each class that has one label with a common one that is a keystroke away."""
    common = {short: word for word in times if times[word] >= 4 for short in _shortened(word)}
    for word in (word for word in times if times[word] == 1):
        for short in _shortened(word):
            other = common.get(short)
            # Neither cart beside car, nor classA beside classB.
            if other and (len(short) > 3 or set(word) == set(other)) and other[:-1] != word[:-1]:
                yield word, other
                break


def _shortened(label: str) -> list[str]:
    """List a label, and what is left of it without any one later letter of a longer word."""
    words = re.finditer(r"[^\W\d_]{4,}", label[:100])
    places = (i for word in words for i in range(word.start() + 1, word.end()))
    return [label, *(label[:i] + label[i + 1 :] for i in places)]
