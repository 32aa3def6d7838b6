"""The size of a vector and of a register tile on the CPU that Numba compiles for."""

import platform

from llvmlite import binding
from numba import config


def tile_shape(features: str, machine: str) -> tuple[int, int]:
    """Return the lanes per vector and vectors per tile that fill a CPU's registers, and no more."""
    enabled = features.split(",")
    if "+avx512f" in enabled:
        return 16, 12  # 24 of 32 registers of 8 doubles
    if "+avx" in enabled or machine.lower() in ("aarch64", "arm64"):
        return 8, 6  # 12 of 16 registers of 4 doubles, or 24 of 32 registers of 2
    return 4, 5  # 10 of 16 registers of 2 doubles, leaving room to multiply without FMA


def _cpu_features() -> str:
    settings = vars(config)
    if settings["CPU_FEATURES"] is not None:
        return settings["CPU_FEATURES"]
    try:
        return binding.get_host_cpu_features().flatten() if settings["ENABLE_AVX"] else ""
    except RuntimeError:
        return ""


LANES, TILE = tile_shape(_cpu_features(), platform.machine())
