"""What `ask` and `predict` share: from a user's table to a learner, and from rows to a file."""
