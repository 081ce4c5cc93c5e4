"""gpuboost, through its public estimators."""

from benchmarks.libraries.base import Library


class GPUBoost(Library):
    name = package = "gpuboost"

    def bin(self, table, settings):
        return self.module.Dataset(
            self.training_features(table, settings),
            table.labels,
            max_bin=settings.bins,
            device=settings.device,
            n_jobs=settings.threads,
        )

    def train(self, dataset, table, settings):
        regression = table.task == "regression"
        estimator = self.module.GPUBoostRegressor if regression else self.module.GPUBoostClassifier
        return estimator(**self.parameters(table, settings)).fit(dataset)

    def parameters(self, table, settings):
        return {
            "n_estimators": settings.rounds,
            "learning_rate": settings.learning_rate,
            "grow_policy": settings.policy,
            "max_depth": settings.max_depth,
            "max_leaves": settings.max_leaves,
            "reg_lambda": settings.l2,
            "min_child_weight": settings.min_child_weight,
            "subsample": 1,
            "colsample_bynode": 1,
            "device": settings.device,
            "n_jobs": settings.threads,
        }

    def predict(self, model, features, task):
        if task == "regression":
            return model.predict(features)
        probabilities = model.predict_proba(features)
        return probabilities[:, 1] if task == "binary" else probabilities
