"""What a measurement ran on."""

import platform
import re
from importlib import metadata
from pathlib import Path

import numba
from llvmlite import binding


def describe(*also: str) -> str:
    """A sentence on the processor, and on the versions of the core's dependencies and `also`."""
    try:
        name = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
    except (OSError, IndexError):
        name = platform.processor() or platform.machine()
    features = binding.get_host_cpu_features()
    known = {"avx512f": "AVX-512", "avx2": "AVX2", "neon": "NEON"}
    vectors = [label for flag, label in known.items() if features.get(flag)][:1]
    details = ", ".join([binding.get_host_cpu_name(), *vectors])
    versions = ", ".join(f"{p} {metadata.version(p)}" for p in ("numba", "numpy", *also))
    return (
        f"{name} ({details}), {numba.get_num_threads()} threads, {platform.system()}; "
        f"Python {platform.python_version()}, {versions}."
    )
