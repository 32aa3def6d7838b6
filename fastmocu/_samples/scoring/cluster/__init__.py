"""Passes over pools that are on Dask. Importing its modules needs the `dask` extra."""
