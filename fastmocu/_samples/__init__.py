"""Pools of posterior samples' probabilities, and how they are scored."""
