"""Run the page, the demo or the tests, after installing what they need in the folder .venv.

    python run.py label [options of `fastmocu label`]      with no table, on handwritten digits
    python run.py demo [options of `fastmocu demo`]
    python run.py test [options of pytest]      `-m slow` runs the slow tier

Only Python and pip have to be there already.
"""

import hashlib
import importlib.util
import os
import signal
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
OLDEST_PYTHON = (3, 11)

# (module and arguments, working folder). Each needs the extra of its name, and the page one more.
EXTRAS = {"label": "label,demo"}
COMMANDS = {
    "label": (["fastmocu._app.cli.example"], None),
    "demo": (["fastmocu", "demo"], None),
    "test": (
        ["pytest", "-n", "auto", "--maxprocesses=8", "--dist=loadfile", "-m", "not slow"],
        ROOT,
    ),
}
# Tests run side by side, so a thread that spins while it waits takes a core from another test.
SHARED_CORES = {"OMP_WAIT_POLICY": "passive", "OPENBLAS_NUM_THREADS": "1"}


def succeeds(*command: object) -> bool:
    try:
        return subprocess.run(list(map(str, command)), capture_output=True).returncode == 0
    except OSError:
        return False


def install(extra: str) -> None:
    """Bring .venv up to date. Once it is, this needs no network."""
    wanted = hashlib.sha256(os.fsencode(ROOT) + (ROOT / "pyproject.toml").read_bytes()).hexdigest()
    stamp = VENV / f"fastmocu-{extra}.installed"
    if not succeeds(PYTHON, "-c", f"import sys; sys.exit(sys.version_info < {OLDEST_PYTHON})"):
        if VENV.exists() and any(VENV.iterdir()) and not (VENV / "pyvenv.cfg").exists():
            sys.exit(f"run.py: {VENV} is not a virtual environment; move it out of the way")
        # Debian's Python can have pip but lack the module that copies pip into an environment.
        bare = [] if importlib.util.find_spec("ensurepip") else ["--without-pip"]
        subprocess.run([sys.executable, "-m", "venv", "--clear", *bare, VENV], check=True)
    if stamp.exists() and stamp.read_text() == wanted:
        return
    print(f"Installing fastmocu[{extra}] in {VENV}", file=sys.stderr, flush=True)
    pip = [PYTHON, "-m", "pip"]
    if not succeeds(*pip, "--version"):
        pip = [sys.executable, "-m", "pip", "--python", PYTHON]
    subprocess.run([*pip, "install", "--quiet", "--editable", f".[{extra}]"], cwd=ROOT, check=True)
    stamp.write_text(wanted)


def main() -> int:
    name, *options = sys.argv[1:] or [""]
    if name not in COMMANDS:
        asked = name in ("-h", "--help")
        print(__doc__, file=sys.stdout if asked else sys.stderr)
        return 0 if asked else 2
    if sys.version_info < OLDEST_PYTHON:
        needed = ".".join(map(str, OLDEST_PYTHON))
        sys.exit(f"run.py: fastmocu needs Python {needed} or later, not {sys.version.split()[0]}")
    try:
        install(EXTRAS.get(name, name))
    except (subprocess.CalledProcessError, OSError) as error:
        sys.exit(f"run.py: could not set up {VENV}: {error}")
    except KeyboardInterrupt:
        return 130
    arguments, folder = COMMANDS[name]
    signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C reaches the child, which answers it
    environment = {**(SHARED_CORES if name == "test" else {}), **os.environ}
    command = [PYTHON, "-m", *arguments, *options]
    status = subprocess.run(command, cwd=folder, env=environment).returncode
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    sys.exit(main())
