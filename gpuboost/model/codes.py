"""Which codes a split sends left, and which code each level has."""

import numpy as np

from gpuboost.encoding import Encoding
from gpuboost_kernels.portable.layout import CODES, Forest
from gpuboost_kernels.portable.routing import IS_SET, is_member, passes_threshold


def left_codes(forest: Forest, node: int) -> np.ndarray:
    """For each code, whether the node sends it left."""
    rule, codes = int(forest.links[node, 0]), np.arange(CODES)
    return is_member(forest.members[node], codes) if rule & IS_SET else passes_threshold(rule, codes)


def codes_by_level(encoding: Encoding, feature: int) -> np.ndarray:
    """The code of a feature that comes from one categorical column, for each level code of the column."""
    schema, (column,) = encoding.schema, encoding.sources[feature]
    level_codes = np.arange(len(schema.numberings[column]) + 1)
    if feature not in encoding.derived:
        return np.minimum(level_codes, schema.max_bin)
    derived = encoding.derived[feature]
    codes = np.full(len(level_codes), derived.unseen)
    codes[derived.cells.keys] = derived.codes
    return codes
