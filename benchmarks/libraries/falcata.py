"""Falcata, a fork of LightGBM for the GPU, in the mode that it documents as its fastest."""

from benchmarks.libraries.lightgbm import LightGBM


class Falcata(LightGBM):
    name = package = "falcata"

    def parameters(self, table, settings):
        # Its CPU trainer refuses quantized gradients.
        fastest = {"quant_mode": "stochastic", "cuda_precision": "fp32"} if settings.on_gpu else {}
        return super().parameters(table, settings) | fastest


class FalcataFromCuPy(Falcata):
    name = "falcata-cupy"
    devices = ("cuda",)
    takes_cupy = True
