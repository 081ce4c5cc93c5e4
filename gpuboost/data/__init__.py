"""Any table, to a schema, to bins: one way in for training, validation and prediction."""

from gpuboost.data.blocks import Block, Blocks
from gpuboost.data.dataset import Dataset
from gpuboost.data.schema import Schema

__all__ = ["Block", "Blocks", "Dataset", "Schema"]
