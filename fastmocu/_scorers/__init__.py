"""The ways of scoring. Each package implements the protocol in `_select/scorer.py`."""
