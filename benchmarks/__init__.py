"""Measure gpuboost beside other boosting libraries: `python -m benchmarks --help`."""
