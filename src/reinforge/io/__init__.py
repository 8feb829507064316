"""Atomic, versioned files, and pickling for other processes."""
