"""The experiments behind `fastmocu reproduce` and `fastmocu demo`, and their saved results."""
