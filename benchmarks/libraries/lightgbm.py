"""LightGBM. It grows only leaf-wise, but with room for every leaf it grows the depth-wise tree."""

from benchmarks.libraries.base import Library

OBJECTIVES = {"binary": "binary", "regression": "regression", "multiclass": "multiclass"}


class LightGBM(Library):
    name = package = "lightgbm"
    policies = ("depthwise", "leafwise")

    def bin(self, table, settings):
        features = self.training_features(table, settings)
        return self.module.Dataset(
            features, table.labels, params=self.parameters(table, settings)
        ).construct()

    def train(self, dataset, table, settings):
        parameters = self.parameters(table, settings)
        watched = [
            dataset.create_valid(table.held_out_features, table.held_out_labels)
        ] * settings.watches_auc
        # Unless it keeps the booster, `train` ends by printing the model and parsing it again.
        return self.module.train(parameters, dataset, settings.rounds, watched, keep_training_booster=True)

    def parameters(self, table, settings):
        return {
            "objective": OBJECTIVES[table.task],
            "num_class": table.outputs,
            "metric": "auc" if settings.watches_auc else "None",
            "learning_rate": settings.learning_rate,
            "max_depth": settings.max_depth or -1,
            "num_leaves": settings.max_leaves or 2**settings.depth,
            "max_bin": settings.bins,
            "lambda_l2": settings.l2,
            "min_sum_hessian_in_leaf": settings.min_child_weight,
            "min_data_in_leaf": settings.min_child_samples,
            "bagging_fraction": settings.sampled_share,
            "bagging_freq": int(settings.sampled_share < 1),
            "feature_fraction": settings.sampled_share,
            "device_type": settings.device,
            "num_threads": settings.threads,
            "verbosity": -1,
        }

    def predict(self, model, features, task):
        return model.predict(features)


class QuantizedLightGBM(LightGBM):
    name = "lightgbm-quantized"

    def parameters(self, table, settings):
        return super().parameters(table, settings) | {"use_quantized_grad": True}
