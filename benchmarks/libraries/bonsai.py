"""bonsai, through its Dataset and `train`."""

import numpy as np

from benchmarks.isolation import UnsupportedError
from benchmarks.libraries.base import Library

OBJECTIVES = {"binary": "logloss", "regression": "mse", "multiclass": "softmax"}
GROWERS = {"depthwise": "depthwise", "leafwise": "leafwise", "symmetric": "levelwise"}


class Bonsai(Library):
    name = package = "bonsai"

    def bin(self, table, settings):
        if settings.on_gpu and not self.module.cuda_available():
            raise UnsupportedError("this build has no CUDA, or cannot use this GPU")
        if table.categorical or settings.watches_auc:
            raise UnsupportedError("it neither splits on categories nor measures AUC as it trains")
        return self.module.Dataset(
            _by_row(self.training_features(table, settings)),
            table.labels,
            max_bin=settings.bins,
            device=settings.device,
            n_threads=settings.threads,
        )

    def train(self, dataset, table, settings):
        return self.module.train(self.parameters(table, settings), dataset)

    def parameters(self, table, settings):
        classes = {"objective.n_classes": table.outputs} if table.task == "multiclass" else {}
        return classes | {
            "dispatch.sampler_name": "bernoulli" if settings.sampled_share < 1 else "all_rows",
            "sampler.subsample": settings.sampled_share,
            "tree.feature_fraction": settings.sampled_share,
            "dispatch.objective_name": OBJECTIVES[table.task],
            "dispatch.grower_name": ("cuda_" if settings.on_gpu else "") + GROWERS[settings.policy],
            "booster.n_iters": settings.rounds,
            "booster.learning_rate": settings.learning_rate,
            # Both limits always apply, so the unwanted one is set where no tree can pass it.
            "tree.max_depth": settings.max_depth or settings.leaves - 1,
            "tree.max_leaves": settings.max_leaves or 2**settings.depth,
            "tree.lambda_l2": settings.l2,
            "tree.min_child_hess": settings.min_child_weight,
            "tree.min_data_in_leaf": 1,
            "parallel.n_threads": settings.threads,
        }

    def predict(self, model, features, task):
        return (model.predict if task == "regression" else model.predict_proba)(_by_row(features))

    def save(self, model, path):
        model.save(str(path))


class BonsaiFromCuPy(Bonsai):
    name = "bonsai-cupy"
    devices = ("cuda",)
    takes_cupy = True


def _by_row(features):
    """It takes no frames, and only row-major arrays."""
    if hasattr(features, "columns"):
        return np.ascontiguousarray(features)
    return features if features.flags.c_contiguous else features.copy("C")
