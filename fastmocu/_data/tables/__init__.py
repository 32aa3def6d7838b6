"""Data frames with words, dates, text and gaps, as numbers. It needs the `tables` extra."""
