"""How accurate each person of a team is, what they confuse, and how well they agree."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from fastmocu._goals.report import Interval, Source
from fastmocu._goals.sentences import percentages
from fastmocu._goals.sources import wilson
from fastmocu._labels.tag_votes import AnyConsensus
from fastmocu._tables.cells import counted, listed

_LISTED = 12  # people. Of more, the least accurate are
_HABIT = 3  # mistakes of one kind, from which it is named
_CARELESS = 0.15  # by which a person's accuracy must trail the others', to be singled out


class People(NamedTuple):
    sources: dict[str, Source]
    agreement: float | None  # Krippendorff's alpha
    sentences: tuple[str, ...]

    @classmethod
    def of(
        cls, consensus: AnyConsensus, classes: list[Any], name_of: Callable[[Any], Any]
    ) -> "People":
        """A vote is judged as far as the other votes and the features show its row's class."""
        voters, names = consensus.ballots.votes.sources, consensus.ballots.voters
        counts, right, sizes = (np.bincount(voters, own) for own in (None, *consensus.verdicts()))
        accuracy = right / counts
        sources = {
            name: Source.of(Interval(accuracy[i], *wilson(accuracy[i], sizes[i])), False, True)
            for i, name in enumerate(names)
            if name is not None
        }
        habits = consensus.habits(list(map(name_of, classes)))

        def of_person(name: str) -> str:
            times, words = habits[i := names.index(name)]
            habit = f", and most often {words}" * bool(times >= _HABIT)
            answers = counted(int(counts[i]), "answer")
            return f"{name!r} is right in {percentages(sources[name])} of {answers}{habit}."

        ranked = sorted(sources, key=lambda name: -sources[name].estimate)
        alpha, of_agreement = _agreement(consensus)
        shown = f" These are the {_LISTED} least accurate of {len(ranked):,}." * (
            len(ranked) > _LISTED
        )
        basis = f"People are judged by one another and by the model, with no audit.{shown}"
        lines = of_agreement, basis, *map(of_person, ranked[-_LISTED:]), *_warnings(sources)
        return cls(sources, alpha, lines)


def _agreement(consensus: AnyConsensus) -> tuple[float | None, str]:
    rows, _, labels = consensus.ballots.votes
    several = np.bincount(rows)[rows] > 1
    if not several.any():
        return None, "No row has two people's answers yet."
    pairs, counts = np.unique(np.c_[rows, labels][several], axis=0, return_counts=True)
    sizes, totals = np.bincount(rows)[pairs[:, 0]], np.bincount(labels[several])
    seen = (counts * (counts - 1) / (sizes - 1)).sum() / totals.sum()
    by_chance = (totals * (totals - 1)).sum() / (totals.sum() * (totals.sum() - 1))
    alpha = float((seen - by_chance) / (1 - by_chance)) if by_chance < 1 else None
    words = f"On the {counted(len(np.unique(pairs[:, 0])), 'row')} with several answers, two agree "
    words += f"{seen:.0%} of the time"
    return alpha, words + ("." if alpha is None else f" (Krippendorff's alpha is {alpha:.2f}).")


def _warnings(sources: dict[str, Source]) -> Iterator[str]:
    """Name those whose whole range lies below what is usual in the rest of the team."""
    estimates, careless = np.array([own.estimate for own in sources.values()]), []
    for i, (name, own) in enumerate(sources.items() if len(sources) > 1 else ()):
        usual = np.median(np.delete(estimates, i))
        if own.high < usual and own.estimate < usual - _CARELESS:
            careless.append(repr(name))
    if careless:
        names = listed(careless, _LISTED)
        yield f"Far less accurate than the others: {names}. Their answers count for less."
