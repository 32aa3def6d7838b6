"""Scores from weighted posterior samples, by a sweep over candidates and targets."""
