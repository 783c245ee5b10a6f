"""The backends that run a study's jobs: local processes, and a Dask cluster."""
