"""Turns resolved parameters into what the grower needs."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpuboost.boosting.constraints import directions, interaction_groups
from gpuboost.encoding import Encoding
from gpuboost_kernels.portable.layout import FEATURE, Search, Settings, cell_offsets

MOST_LEAVES = 1 << 17


@dataclass(frozen=True)
class Shape:
    """What trees to grow on which features."""

    policy: str
    search: Search
    settings: Settings
    features: np.ndarray  # layout.FEATURE
    interactions: np.ndarray

    def refitted(self, gradients: int) -> "Shape":
        """For trees whose leaves are found again afterwards, in other units than the search's."""
        bounded = gradients == 1 and bool(self.features["direction"].any())
        search = self.search._replace(gradients=gradients, bounded=bounded)
        return replace(self, search=search, settings=self.settings._replace(max_step=np.inf))


def feature_table(widths: np.ndarray, is_set: np.ndarray) -> np.ndarray:
    features = np.zeros(len(widths), FEATURE)
    features["offset"], features["width"], features["is_set"] = cell_offsets(widths)[:-1], widths, is_set
    features["column"] = np.arange(len(widths))
    return features


def shape_for(params: Mapping[str, Any], encoding: Encoding, rows: int, scale: float) -> Shape:
    """`scale` is that of the target: users give penalties in its own units."""
    features = feature_table(encoding.widths, encoding.is_set)
    features["direction"] = directions(params["monotone_constraints"], encoding)
    depth = min(params["max_depth"] or MOST_LEAVES, MOST_LEAVES)
    leaves = min(params["max_leaves"] or MOST_LEAVES, 1 << min(depth, 30))
    if params["grow_policy"] != "symmetric":  # which alone has empty leaves
        leaves = min(leaves, max(rows, 2))
    counts = [len(features)]
    for stage in ("tree", "level", "node"):
        nearest = math.ceil(counts[-1] * params[f"colsample_by{stage}"] - 0.5)  # a half goes down
        counts.append(max(1, nearest))
    settings = Settings(
        seed=int(params["random_state"]),
        max_depth=int(depth),
        max_splits=int(leaves) - 1,
        l1=params["reg_alpha"] / scale,
        l2=float(params["reg_lambda"]),
        min_split_gain=params["min_split_gain"] / scale / scale,
        min_child_weight=float(params["min_child_weight"]),
        min_child_samples=int(params["min_child_samples"]),
        max_step=(params["max_delta_step"] or math.inf) / scale,
        features=counts[0],
        features_by_tree=counts[1],
        features_by_level=counts[2],
        features_by_node=counts[3],
        random_thresholds=bool(params["random_thresholds"]),
        tile_rows=0,
        stored_slots=0,
    )
    search = Search(
        counted=settings.min_child_samples > 1,
        bounded=bool(settings.max_step < math.inf or features["direction"].any()),
        sets=bool(features["is_set"].any()),
        symmetric=params["grow_policy"] == "symmetric",
    )
    return Shape(
        params["grow_policy"],
        search,
        settings,
        features,
        interaction_groups(params["interaction_constraints"], encoding),
    )
