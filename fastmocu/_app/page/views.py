"""What the page is told: the state of the work, and rows to label or to look at again."""

import math
import secrets
from typing import Any

from fastmocu._app.page.cards import Cards
from fastmocu._app.page.desk import Desk
from fastmocu._app.page.worker import Worker
from fastmocu._app.project.class_book import ClassBook
from fastmocu._app.project.vote_book import as_given
from fastmocu._labels.record import Skipped, Told
from fastmocu._tables.cells import tidy
from fastmocu._tables.table import Table

Json = dict[str, Any]


class Views:
    def __init__(self, name: str, table: Table, cards: Cards, desk: Desk, worker: Worker) -> None:
        self.table, self.cards, self.desk, self.worker = table, cards, desk, worker
        self._name, self._run = name, secrets.token_hex(4)

    @property
    def edition(self) -> str:
        """A row that a tab got under another one may have another number, or other class names."""
        return f"{self._run}-{self.desk.answers.n_renamings}"

    def rows(
        self, rows: list[int], is_picked: bool = False, words: str = "", who: str | None = None
    ) -> list[Json]:
        """`is_picked` says that they are handed out, and not listed for a person to choose from."""
        desk, audited = self.desk, self.desk.record.drawn
        unswayed = audited | desk.record.by_row.keys()  # a guess would give the others' votes away
        return [
            {
                "key": desk.answers.rows.key_of(row),
                "edition": self.edition,
                "number": self.table.numbers[row],
                "fields": self.cards.fields(row),
                "excerpt": self.cards.excerpt(row, words),
                "label": desk.label_of(row, who),
                "picked": desk.picked.get(row) if is_picked else None,
                "audit": row in audited,
                "guess": desk.guesses.get(row) if is_picked and row not in unswayed else None,
            }
            for row in rows
        ]

    def state(self) -> Json:
        desk, worker, task, record = self.desk, self.worker, self.desk.task, self.desk.record
        unfound = task.unfound(record) if record.by_row else None
        if unfound and unfound.endswith("?"):
            unfound += " If so, merge the two under Classes."
        waiting, out = record.waiting, desk.out()
        return {
            "table": self._name,
            "column": tidy(self.table.names[self.table.label]),
            "rows": len(self.table.rows),
            "numeric": task.is_numeric,
            "tags": task.has_tags,
            "range": [end if math.isfinite(end) else None for end in task.bounds],
            "closed": bool(task.labels.declared),
            "classes": [] if task.is_numeric else desk.classes.offered(),
            "edition": self.edition,
            "entries": len(desk.answers.entries),
            "labelled": len(record.by_row),
            "skipped": len(record.skipped),
            "audit": {"size": len(record.audited), "waiting": len(waiting)},
            "elsewhere": len(out),
            "auditOut": len(out.intersection(waiting)),
            "stage": worker.stage,
            "problem": worker.problem,
            "who": desk.who,
            "toGo": worker.labels_to_go,
            "advice": unfound or worker.advice,
        }

    def doubts(self) -> tuple[dict[int, str], list[int], list[int]]:
        """For the worker's thread: the conflicts, the suspects, and the audit rows to check.

        A label that was given twice is confirmed, and is left out.
        """
        source, answers = self.worker.source, self.desk.answers
        suspects, checks = source.suspects(), source.audit_checks()
        disputed = dict.fromkeys(source.disagreements(), "people disagree")
        with self.desk.lock:
            conflicts = dict(answers.conflicts()) | disputed
            settled = {
                *conflicts,
                *answers.votes.confirmed,
                *(row for row, y in answers.logged.items() if y.is_confirmed),
            }
        suspects, checks = ([r for r in rows if r not in settled] for rows in (suspects, checks))
        return conflicts, suspects, checks

    def review(self, most: int) -> Json:
        """For the worker's thread."""
        conflicts, suspects, checks = self.doubts()
        rows = [*conflicts, *suspects][:most]
        likelier, is_numeric = self.worker.source.likelier(rows), self.desk.task.is_numeric
        with self.desk.lock:
            found, checked = self._to_rule_on(rows), self._to_rule_on(checks[:most])
        for row, view, other in zip(rows, found, likelier, strict=True):
            reasons = (
                [f"{conflicts[row][0].upper()}{conflicts[row][1:]}."] if row in conflicts else []
            )
            own = view["label"]
            own = (", ".join(own) or "no tag") if isinstance(own, list) else own
            if other is not None and other != own and not view["audit"]:
                basis = "The model expects" if is_numeric else "The other labels suggest"
                reasons.append(f"{basis} {other}.")
            view["note"] = " ".join(filter(None, [view.get("note"), *reasons]))
        return {"suspects": found, "checks": checked, "total": len(conflicts) + len(suspects)}

    def _to_rule_on(self, rows: list[int]) -> list[Json]:
        """A row that has only votes has no label yet, and its note lists them."""
        found, answers = self.rows(rows), self.desk.answers
        for row, view in zip(rows, found, strict=True):
            view["rules"], labels = True, answers.record.by_row.get(row, ())
            if labels and all(label.voter for label in labels):
                view |= {"label": None, "note": f"Votes: {as_given(labels)}."}
        return found

    def earlier(self, most: int, only: str | None, who: str | None) -> Json:
        """List answered rows, the latest first. `only` is a class's name, or the mark of a skip."""
        with (desk := self.desk).lock:
            events = [e for e in desk.record.events if isinstance(e, Told | Skipped)]
            latest = dict.fromkeys(row for event in reversed(events) for row in event.rows)
            labels = desk.task.labels
            wanted = labels.one(only) if isinstance(labels, ClassBook) else labels.answer(only)
            shown = [(row, y) for row in latest if (y := desk.answers.shown_to(row, who))]
            rows = [row for row, _ in shown]
            if wanted:
                rows = [row for row, y in labels.singles(shown) if y.value == wanted.value]
            return {"rows": self.rows(rows[:most], who=who), "total": len(rows)}

    def search(self, most: int, words: str, who: str | None) -> Json:
        """Leave out the audit's open rows, as it can end only after the last that is answered."""
        found = self.cards.search(words)
        with self.desk.lock:
            waiting = set(self.desk.record.waiting)
            rows = [row for row in found if row not in waiting]
            listed = self.rows(rows[:most], words=words, who=who)
        return {"rows": listed, "total": len(rows), "waiting": len(found) - len(rows)}
