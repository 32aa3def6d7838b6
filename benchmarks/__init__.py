"""The asv suite and the measuring commands. See docs/benchmarks.md."""
