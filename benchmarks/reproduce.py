"""What the comparison runner adds to the learner steps of ``fastmocu reproduce block``."""

import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np

import fastmocu as fm
from fastmocu.experiments._papers.catalogue import EXPERIMENTS

from ._measure import seconds


class Block:
    """A few of the 500 runs, at their full 500 steps and five methods, on one thread."""

    runs = 4
    number = 1
    timeout = 600

    def setup(self):
        warnings.filterwarnings("ignore", ".*effective sample size")  # here that is convergence
        (self.study,) = EXPERIMENTS["block"].studies
        self.executor = ThreadPoolExecutor(1, initializer=numba.set_num_threads, initargs=(1,))
        self.time_experiment()
        self.time_bare_steps()

    def teardown(self):
        self.executor.shutdown()

    def time_experiment(self):
        self.study.run(self.runs, executor=self.executor, progress=False)

    def time_bare_steps(self):
        self.executor.submit(self._bare_steps).result()

    def _bare_steps(self):
        """Ask and tell, recording nothing. The built-in entropy criterion stands in for MES."""
        rng = np.random.default_rng(0)
        for _ in range(self.runs):
            problem = self.study.problem(rng)
            uniforms = rng.random((self.study.steps, 1))
            labels = (uniforms < problem.probs[:, 0]).astype(int)  # [step, candidate]
            for criterion in ("wmocu", "elr", "bald", "entropy", "random"):
                model = fm.models.Particles(problem.probs, targets=problem.targets)
                learner = fm.Learner(model, criterion, repeats=True, seed=0, progress=False)
                for answers in labels:
                    index = int(learner.ask().indices[0])
                    learner.tell(index, int(answers[index]))

    def track_ratio(self):
        """The experiment's processor time over that of its bare steps; the aim is 1.5 at most."""
        calls = (self.time_experiment, self.time_bare_steps)
        times = [[seconds(call, time.process_time) for call in calls] for _ in range(5)]
        experiment, bare = np.min(times, axis=0)
        return experiment / bare

    track_ratio.unit = "ratio"
