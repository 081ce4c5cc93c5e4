"""Turns categories into ordered features: target statistics and counts, of columns and of pairs."""

from gpuboost.encoding.cells import Cells
from gpuboost.encoding.derived import Derived
from gpuboost.encoding.encoding import Encoding
from gpuboost.encoding.learning import learn_encoding

__all__ = ["Cells", "Derived", "Encoding", "learn_encoding"]
