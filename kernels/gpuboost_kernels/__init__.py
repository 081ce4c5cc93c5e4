"""The compiled half of gpuboost: portable definitions, and a CPU and a CUDA backend that run them.

Kernels are plain Python functions. A backend compiles one, with every function that it calls, the
first time it is launched. Nothing here imports `gpuboost`.
"""
