"""Users' features, from arrays and data frames to the rows that a model reads."""
