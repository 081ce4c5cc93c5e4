"""The CUDA backend: cooperative kernels, compiled by numba-cuda and launched by CuPy."""
