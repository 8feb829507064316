"""Windows, the walk through them, and the runs that it leaves."""
