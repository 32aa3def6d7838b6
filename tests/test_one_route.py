"""Random projects, run through Python and through the commands side by side."""

import numpy as np
import pytest
from commands import opened, runner, save, typed

import fastmocu as fm
from fastmocu._app.project.table_learner import TableLearner
from fastmocu._app.project.task import Task
from fastmocu._goals.goal import Names
from fastmocu._labels.record import GONE, Asked, Drawn, Record, Skipped, Told, Withdrawn
from fastmocu._tables.table import read_table

N = 160
STEPS = ["ask", "tell", "skip", "undo", "audit", "import", "delete", "sort", "save", "restart"]


class Both:
    """One project. Python knows a row by its id, and the table has the rows `order`."""

    def __init__(self, cli, seed, folder):
        self.cli, self.rng, self.path = cli, np.random.default_rng(seed), folder / "learner.zip"
        self.X = self.rng.uniform(-1, 1, (N, 2))
        self.truth = np.where(self.X.sum(axis=1) > 0.8, "yes", "no")
        self.find = "yes" if seed % 2 else None
        self.criterion = fm.Find("yes") if self.find else "wmocu"
        self.options = ["--ignore", "id", "day", *(["--find", "yes"] if self.find else [])]
        self.learner = fm.Learner(fm.models.GaussianProcess(self.X), self.criterion, seed=0)
        self.order, self.digits, self.day = list(range(N)), 17, "2024-03-{:02}"
        self.out, self.header, self.expected = [], None, {}
        self.write()

    def cells(self, i):
        return [f"r{i}", self.day.format(i % 28 + 1), *(f"{x:.{self.digits}g}" for x in self.X[i])]

    def write(self):
        save([["id", "day", "x", "y", "kind"], *([*self.cells(i), ""] for i in self.order)])

    def by_id(self, event):
        """Return an event of the table's record, with ids for its rows."""
        ids = np.array(self.order)
        if isinstance(event, Drawn):
            return Drawn(
                ids[event.rows], N, np.setdiff1d(range(N), ids[event.population(len(ids))])
            )
        if event.sought is not None:
            event = event._replace(held=ids[event.held])
        return event._replace(rows=ids[event.rows].tolist())

    def hand_out(self, *options):
        """Python is given the command's own choice, since ties and draws are random."""
        before = len(opened(find=self.find).record)
        self.header, *rows = self.cli("ask", *options, *self.options)[0]
        self.out += rows
        for event in opened(find=self.find).record.events[before:]:
            self.learner._keeper.note(self.by_id(event))

    def ask(self):
        self.hand_out("-n", "12")

    def audit(self):
        self.hand_out("-n", "25", "--audit")

    def answer(self, rows, label):
        open_ = set(self.order).difference(self.expected)
        if not (rows := {i: row for row in rows if (i := int(row[1][1:])) in open_}):
            return
        labels = {i: label(i) for i in rows}
        batch = [[*row[:-1], labels[i].upper()] for i, row in rows.items()]
        self.cli(
            "tell", save([["row", "id", "day", "x", "y", "kind"], *batch], "b.csv"), *self.options
        )
        self.expected |= labels
        if "?" in labels.values():
            self.learner.skip(list(labels))
        else:
            self.learner.tell(list(labels), list(labels.values()))

    def tell(self):
        self.answer(self.rng.permutation(self.out).tolist(), lambda i: str(self.truth[i]))
        self.out = []

    def skip(self):
        self.answer(self.out[:2], lambda i: "?")

    def import_(self):
        rows = [["", *self.cells(i), ""] for i in self.rng.choice(self.order, 8)]
        self.answer(rows, lambda i: str(self.truth[i]))

    def undo(self):
        if rows := [i for i in self.expected if i in self.order]:
            opened().tell({self.order.index(rows[-1]): None}, overrule=True)
            self.learner.forget(rows[-1])
            del self.expected[rows[-1]]

    def delete(self):
        self.order = [
            i
            for i in self.order
            if self.rng.random() > 0.03 or (self.find and self.truth[i] == "yes")
        ]
        self.write()

    def sort(self):
        self.order = self.rng.permutation(self.order).tolist()
        self.write()

    def save(self):
        self.digits, self.day = self.rng.choice([9, 15]), self.rng.choice(["3/{}/2024", "{}.3.24"])
        self.write()

    def restart(self):
        self.learner.save(self.path)
        self.learner = fm.Learner.load(self.path)

    def pythons_record(self):
        """Return it with the table's positions. Python has no way to delete a row."""
        places = np.full(N, GONE)
        places[self.order] = range(n := len(self.order))
        for event in self.learner._keeper.record.events:
            rows = places[event.rows]
            if isinstance(event, Drawn):
                among = places[event.population(N)]
                yield Drawn(rows, n, np.setdiff1d(range(n), among), int(np.sum(among == GONE)))
            elif isinstance(event, Told):
                labels = [y for y, row in zip(event.labels, rows, strict=True) if row != GONE]
                yield Told(rows[rows != GONE].tolist(), labels, [y.upper() for y in labels])
            else:
                assert isinstance(event, Asked | Skipped | Withdrawn)
                yield event._replace(rows=rows[rows != GONE].tolist())

    def check_labels(self):
        found = {self.order[row]: y.lower() for row, y in typed(opened()).items()}
        assert found == {i: y for i, y in self.expected.items() if i in self.order}
        history = dict(zip(*self.learner.history[:2], strict=True))
        assert history | dict.fromkeys(self.learner.skipped, "?") == self.expected

    def check_reports(self, folder):
        table = read_table(folder / "t.csv", "kind")
        model = fm.models.GaussianProcess(table.frame([2, 3]))
        source = TableLearner(model, table, Task(find=self.find), 0)
        source.follow(Record().extended(*self.pythons_record()))
        learner = fm.Learner(model, self.criterion)
        named = learner._picker.goal.report(learner._predictor, 0.95, Names(str.upper))
        assert named == learner.report() and self.cli("report", *self.options)[0].startswith(
            str(named)
        )
        if len(self.order) == N:  # the learner that ran all along has a fit of its own
            running = self.learner.report()
            assert running.accuracy[1:] == pytest.approx(named.accuracy[1:], abs=0.1)
            assert running.shares["no"][1:] == pytest.approx(named.shares["no"][1:], abs=0.05)


@pytest.mark.parametrize(
    "seed", [0, 1, *(pytest.param(s, marks=pytest.mark.slow) for s in range(2, 16))]
)
def test_both_give_one_report_and_no_label_is_lost_or_moved(seed, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    both = Both(runner(capsys), seed, tmp_path)
    steps = [step for step in STEPS if step != "delete" or seed % 4 in (0, 3)] + ["tell", "ask"]
    for step in ["ask", "tell", *both.rng.permutation(steps), *both.rng.choice(steps, 8), "tell"]:
        getattr(both, "import_" if step == "import" else step)()
        both.check_labels()
    both.check_reports(tmp_path)
