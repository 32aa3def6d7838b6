"""Install the last commit as users would, outside the checkout, and run it there.

    python .ci/check_packaging.py [wheel] [git] [oldest] [newest]

`oldest` and `newest` take their versions from pyproject.toml. A Python that is not on the path
comes from micromamba; without that too, the check says that it is skipped.
"""

import argparse
import functools
import os
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
import urllib.request
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CORE_TESTS = ["test_kernels.py", "test_scores.py", "test_learner.py"]
# Sparse matrices, frames, table files and Dask arrays, whose libraries change the most.
DATA_TESTS = [
    "test_apply.py::test_the_saved_model_predicts_and_reports_as_the_table_did",
    "test_drift.py",
    "test_relevance.py",
    "test_features.py",
    "test_cli_tables.py",
    "test_table_files.py",
    "test_dask.py::test_a_learner_and_its_batches",
    "test_dask.py::test_faults_are_placed_in_the_whole_pool",
    "test_dask.py::test_faults_are_placed_from_a_cluster",
]

_MODAL = """
from types import SimpleNamespace
from fastmocu.interop.modal import mocu_sampling
mocu_sampling(SimpleNamespace(estimator=object()), [[0.0]])
"""

# Python's arguments for each use that needs an extra, and that extra.
NEEDS_EXTRA = [
    (["-m", "fastmocu", "demo"], "demo"),
    (["-m", "fastmocu", "label", "t.csv", "--label", "kind"], "label"),
    (["-c", "import fastmocu; fastmocu.from_ensemble(object(), [[0.0]])"], "sklearn"),
    (["-c", "import fastmocu.interop.skactiveml"], "skactiveml"),
    (["-c", _MODAL], "modal"),
    (["-c", "import fastmocu.interop.sklearn"], "sklearn"),
]


class Skipped(Exception):
    """This machine cannot run the check."""


def expect(condition: object, problem: str) -> None:
    if not condition:
        sys.exit(f"FAILED: {problem}")


def run(*command: object, folder: Path, fails: bool = False) -> str:
    """The output of a command that must succeed, or must fail, with no way into the checkout."""
    words = list(map(str, command))
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(
        words, cwd=folder, env=env, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    expect(bool(done.returncode) == fails, f"{words} ended with {done.returncode}\n{done.stdout}")
    return done.stdout


class Environment:
    """A new virtual environment, and the folder in which its programs run."""

    def __init__(self, folder: Path, python: str | Path = sys.executable) -> None:
        self.folder = folder
        run(python, "-m", "venv", folder, folder=folder.parent)

    def run(self, program: str, *args: object, fails: bool = False) -> str:
        scripts = self.folder / ("Scripts" if os.name == "nt" else "bin")
        return run(scripts / program, *args, folder=self.folder, fails=fails)

    def install(self, *requirements: object) -> None:
        self.run("python", "-m", "pip", "install", "--prefer-binary", *requirements)

    def check_select(self) -> None:
        """The weighted-MOCU paper's two-point example, through the installed program."""
        origin = self.run("python", "-c", "import fastmocu; print(fastmocu.__file__)").strip()
        expect(Path(origin).is_relative_to(self.folder), f"fastmocu came from {origin}")
        save = "np.save('p', [[0.3, 0.6], [0.4, 0.7]]); np.save('w', [0.15, 0.85])"
        self.run("python", "-c", f"import numpy as np; {save}")
        output = self.run("fastmocu", "select", "p.npy", "--weights", "w.npy")
        expect(output.startswith("1\t0.000647"), f"fastmocu select printed {output!r}")

    def check_page(self) -> None:
        (self.folder / "t.csv").write_text("size,kind\n1,\n2,\n3,\n")
        program = self.folder / ("Scripts" if os.name == "nt" else "bin") / "fastmocu"
        command = [program, "label", "t.csv", "--label", "kind", "--port", "0", "--no-browser"]
        with subprocess.Popen(command, cwd=self.folder, stdout=subprocess.PIPE, text=True) as page:
            try:
                address = page.stdout.readline().strip()
                direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
                for path, part in [
                    ("", b"main.js"),
                    ("static/main.js", b"import"),
                    ("static/page.css", b"body"),
                ]:
                    expect(part in direct.open(address + path).read(), f"the page lacks {path!r}")
            finally:
                page.kill()

    def check_demo(self) -> None:
        self.run("fastmocu", "demo", "--runs", 2, "--out", "demo")
        expect((self.folder / "demo" / "demo.png").exists(), "the demo saved no plot")


class Checks:
    def __init__(self, scratch: Path) -> None:
        self.scratch, self.clone = scratch, scratch / "clone"
        run("git", "clone", ROOT, self.clone, folder=scratch)
        self.project = tomllib.loads((self.clone / "pyproject.toml").read_text())["project"]

    def wheel(self) -> None:
        names = set(zipfile.ZipFile(self._wheel).namelist())
        tracked = set(run("git", "ls-files", "fastmocu", folder=self.clone).splitlines())
        packed = {name for name in names if ".dist-info/" not in name}
        expect(packed == tracked, f"the wheel and the source differ in {packed ^ tracked}")
        env = Environment(self.scratch / "wheel")
        env.install(self._wheel)
        env.check_select()
        for args, extra in NEEDS_EXTRA:
            message = env.run("python", *args, fails=True).splitlines()[-1]
            expect(f"[{extra}]" in message, f"{args} does not name the {extra} extra: {message}")
            expect(extra in self.project["optional-dependencies"], f"there is no {extra} extra")
        env.install(f"{self._wheel}[label]")
        env.check_page()
        env.install(f"{self._wheel}[demo]")
        env.check_demo()

    def git(self) -> None:
        env = Environment(self.scratch / "git")
        env.install(f"git+{self.clone.as_uri()}")
        env.check_select()
        env.install(*self._demo_needs())  # older pips cannot add an extra to a local git URL
        env.check_demo()

    def oldest(self) -> None:
        bounds = self.project["dependencies"] + self._demo_needs() + self._needs("tables", "dask")
        pins = [bound.replace(">=", "==") for bound in bounds]
        version = self.project["requires-python"].removeprefix(">=")
        # Without polars, the tests of frames would be skipped.
        self._test_on("oldest", version, [*pins, "polars"], CORE_TESTS + DATA_TESTS)

    def newest(self) -> None:
        minors = re.findall(r"Python :: 3\.(\d+)", " ".join(self.project["classifiers"]))
        self._test_on("newest", f"3.{max(map(int, minors))}", [], CORE_TESTS)

    def _demo_needs(self) -> list[str]:
        return self._needs("demo", "plot", "sklearn")

    def _needs(self, *extras: str) -> list[str]:
        needs = [need for extra in extras for need in self.project["optional-dependencies"][extra]]
        return [need for need in needs if not need.startswith("fastmocu")]

    def _test_on(self, name: str, version: str, pins: list[str], tests: list[str]) -> None:
        env = Environment(self.scratch / name, self._python(version))
        env.install(f"{self._wheel}[demo]", "pytest", *pins)
        frozen = env.run("python", "-m", "pip", "freeze")
        print(f"Python {version},", *re.findall(r"^(?:numba|numpy|scipy)==.*", frozen, re.M))
        env.check_select()
        env.check_demo()
        paths = [self.clone / "tests" / test for test in tests]
        print(env.run("python", "-m", "pytest", "-q", *paths).splitlines()[-1])

    @functools.cached_property
    def _wheel(self) -> Path:
        out = self.scratch / "dist"
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", out, ".", folder=self.clone)
        (wheel,) = out.glob("*.whl")
        return wheel

    def _python(self, version: str) -> str | Path:
        found = shutil.which(f"python{version}")
        # A version manager's shim can be on the path with no Python behind it.
        if found and not subprocess.run([found, "-V"], capture_output=True).returncode:
            return found
        if not shutil.which("micromamba"):
            raise Skipped(f"neither python{version} nor micromamba is on the path")
        prefix = self.scratch / f"python{version}"
        create = ["micromamba", "create", "-y", "-p", prefix, "-c", "conda-forge"]
        run(*create, f"python={version}", folder=self.scratch)
        return prefix / ("python.exe" if os.name == "nt" else "bin/python")


def main() -> None:
    known = ["wheel", "git", "oldest", "newest"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="*", default=known, help="by default, all")
    names = parser.parse_args().checks
    if not set(names) <= set(known):
        parser.error(f"the checks are {', '.join(known)}")
    with tempfile.TemporaryDirectory() as scratch:
        checks = Checks(Path(scratch).resolve())
        for name in names:
            try:
                getattr(checks, name)()
            except Skipped as reason:
                print(f"{name}: SKIPPED, since {reason}", flush=True)
            else:
                print(f"{name}: passed", flush=True)


if __name__ == "__main__":
    main()
