"""Replaying a file of any length, on this machine's cores or on a Dask cluster."""
