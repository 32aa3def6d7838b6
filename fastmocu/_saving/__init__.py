"""Saved learners. docs/file-format.md describes the file."""
