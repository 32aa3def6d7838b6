"""The other suites, continued up to a million rows. CI leaves these out."""

from typing import ClassVar

from . import calls, learner, shapes, shortcuts


class _Once:
    number = repeat = 1
    warmup_time = 0
    timeout = 1800


class Score(_Once, shortcuts.Score):
    params: ClassVar = [["grid"], [10_000, 100_000]]


class Select(_Once, shortcuts.Select):
    params: ClassVar = [100_000, 1_000_000]


class SelectWithoutLowRank(_Once, shortcuts.SelectWithoutLowRank):
    params: ClassVar = [["wmocu", "smocu", "epig"], [100_000, 1_000_000]]


class SelectWithTolerance(_Once, shortcuts.SelectWithTolerance):
    params: ClassVar = [100_000, 1_000_000]


class ScoreClasses(_Once, shapes.ScoreClasses):
    params: ClassVar = [["forest", "dropout"], [5000]]


class SelectClasses(_Once, shapes.SelectClasses):
    params: ClassVar = [["forest", "dropout"], [16_000]]


class ManySamples(_Once, shapes.ManySamples):
    params: ClassVar = [[500], [100_000]]


class VeryManyClasses(_Once, shapes.VeryManyClasses):
    params: ClassVar = [[100], [1000]]


class Bald(_Once, learner.Bald):
    params: ClassVar = [2000]
    hypotheses = 50_000


class Particles(_Once, learner.Particles):
    params: ClassVar = [100_000]


class Embeddings(_Once, learner.ManyClasses):
    shape = learner.Shape(rows=10_000, features=384, classes=77, labels=200, batch=20)


class MillionRows(_Once, learner.ManyClasses):
    shape = learner.Shape(rows=1_000_000, features=16, classes=2, labels=200, batch=10)


class ManyLabels(_Once, learner.ManyClasses):
    shape = learner.Shape(rows=200_000, features=16, classes=3, labels=30_000, batch=100)


class Letters(_Once, learner.ManyClasses):
    shape = learner.Shape(rows=20_000, features=16, classes=26, labels=200, batch=20)


class Batches(_Once, calls.Batches):
    params: ClassVar = ["network", "many classes"]


class RoughScores(_Once, calls.RoughScores):
    params: ClassVar = [1000]


class Start(_Once, calls.Start):
    params: ClassVar = [[300_000], [384]]


class Predict(_Once, calls.Predict):
    params: ClassVar = [[300_000], [64, 384], [5, 77]]


class Review(_Once, calls.Review):
    params: ClassVar = [[1700], [30]]


class TableRound(_Once, calls.TableRound):
    params: ClassVar = [100_000]
