"""gpuboost, through its public estimators."""

from benchmarks.libraries.base import Library


class GPUBoost(Library):
    name = package = "gpuboost"
    has_vector_leaves = True

    def bin(self, table, settings):
        return self.module.Dataset(table.features, table.labels, **self.binning(settings))

    def binning(self, settings):
        return {"max_bin": settings.bins, "device": settings.device, "n_jobs": settings.threads}

    def train(self, dataset, table, settings):
        regression = table.task == "regression"
        estimator = self.module.GPUBoostRegressor if regression else self.module.GPUBoostClassifier
        watched = [(table.held_out_features, table.held_out_labels)] * settings.watches_auc
        return estimator(**self.parameters(table, settings)).fit(dataset, eval_set=watched)

    def parameters(self, table, settings):
        metrics = {"eval_metric": "auc", "early_stopping_rounds": None} if settings.watches_auc else {}
        return metrics | {
            "n_estimators": settings.rounds,
            "learning_rate": settings.learning_rate,
            "grow_policy": settings.policy,
            "max_depth": settings.max_depth,
            "max_leaves": settings.max_leaves,
            "reg_lambda": settings.l2,
            "min_child_weight": settings.min_child_weight,
            "min_child_samples": settings.min_child_samples if settings.min_child_samples > 1 else "auto",
            "subsample": settings.sampled_share,
            "colsample_bytree": settings.sampled_share,
            "colsample_bynode": 1,
            "multi_strategy": settings.multi_strategy,
            "category_encoding": "sets" if settings.only_sets else "auto",
            "device": settings.device,
            "n_jobs": settings.threads,
        }

    def predict(self, model, features, task):
        if task == "regression":
            return model.predict(features)
        probabilities = model.predict_proba(features)
        return probabilities[:, 1] if task == "binary" else probabilities
