"""Figures and tables as the manual prints them."""


def figure(value: float) -> str:
    """Two significant digits, or three from 100 to 999."""
    rounded = float(f"{value:.{3 if 99.5 <= value < 999.5 else 2}g}")
    return f"{rounded:,.0f}" if rounded >= 10 else f"{rounded:#.2g}"


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{figure(1e3 * seconds)} ms"
    if seconds >= 5 * 3600:
        return f"{figure(seconds / 3600)} h"
    return f"{figure(seconds)} s" if seconds < 300 else f"{figure(seconds / 60)} min"


def megabytes(size: float) -> str:
    return f"{figure(size / 1e6)} MB"


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def table(caption: str, *cells: str) -> None:
    """Start a table."""
    print(f"\n{caption}\n")
    row(*cells)
    print("|---" * len(cells) + "|")
