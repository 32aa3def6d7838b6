"""The goal of finding nearly all rows of one class."""

from typing import Any

import numpy as np

from fastmocu._goals import sentences
from fastmocu._goals.classes import Audited, Classes
from fastmocu._goals.goal import Asking, Names, Subject
from fastmocu._goals.report import Estimate, Report
from fastmocu._goals.stopping import most_unfound
from fastmocu._labels.choices import search_order
from fastmocu._labels.training import Training
from fastmocu.criteria import Find, WeightedMOCU

ENOUGH_FOUND = 0.95


class Finding(Classes):
    def __init__(self, criterion: Find, threshold: float | None = None) -> None:
        super().__init__(criterion, threshold)
        self._find, self.sought = criterion, criterion.label

    def asking(
        self, outcomes: list[Any], labels: Training, is_open: bool, explores: bool
    ) -> Asking:
        """Rank rows by the chance of the class, or explore if there is nothing yet to rank by."""
        if is_open and self.sought not in outcomes:
            return Asking(WeightedMOCU())
        numbered = self._find._among(outcomes if self.threshold is None else [False, True])
        if explores and numbered.label not in self.class_of(labels.values):
            return Asking(WeightedMOCU())
        return Asking(numbered, numbered.label, self.sought)

    def _unfound(
        self, subject: Subject, audited: Audited, code: int, members: Estimate, risk: float
    ) -> Estimate:
        """For the class that is sought, the audit shares its risk with the test of the picks."""
        now, record = audited.now, subject.record
        if now.model.classes[code] != self.sought:
            return members
        members = audited.members(code, risk / 2)
        skipped = record.skipped.difference(record.by_row)  # they may all be finds
        unasked = skipped.union(record.audited.tolist())
        picks = [row for row in search_order(record, self.sought) if row not in unasked]
        finds = (now.truth[picks] == code) | now.unlabelled[picks]  # so may those passed over
        left = int(now.unlabelled.sum())
        most = most_unfound(finds, left - len(skipped), risk / 2) + len(skipped)
        drawn = now.truth[record.audited][~now.unlabelled[record.audited]]
        seen = np.mean(drawn == code) if len(drawn) else 0
        if max(members.low, seen * left) > most:  # the audit shows that the ranking misses rows
            return members
        return Estimate.between(members.estimate, members.low, min(members.high, most))

    def _advise(self, report: Report, subject: Subject, audited: Audited, names: Names) -> str:
        found = report.found.get(self.sought)
        is_enough = found is not None and found.estimate > 0 and found.low >= ENOUGH_FOUND
        report.done = is_enough or not audited.now.unlabelled.any()
        return sentences.of_finding(names.of_class(self.sought), found, report.done)
