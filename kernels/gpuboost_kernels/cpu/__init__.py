"""The CPU backend: Numba loops on a thread pool."""
