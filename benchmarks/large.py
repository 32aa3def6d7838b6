"""shortcuts.py and learner.py, continued up to a million rows. CI leaves these out."""

from typing import ClassVar

from . import learner, shortcuts


class _Once:
    number = repeat = 1
    warmup_time = 0
    timeout = 1800


class Score(_Once, shortcuts.Score):
    params: ClassVar = [["grid"], [10_000, 100_000]]


class Select(_Once, shortcuts.Select):
    params: ClassVar = [100_000, 1_000_000]


class SelectWithTolerance(_Once, shortcuts.SelectWithTolerance):
    params: ClassVar = [100_000, 1_000_000]


class Particles(_Once, learner.Particles):
    params: ClassVar = [100_000]
