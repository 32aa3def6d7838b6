"""Plain Python that plans the work: chunks, screening, bounds, races and batches."""
