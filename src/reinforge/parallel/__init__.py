"""Threads, worker processes and Dask, and stopping them."""
