"""CatBoost with plain boosting and one Newton step per leaf, its fastest mode and the others' method."""

from benchmarks.libraries.base import Library

LOSSES = {"binary": "Logloss", "regression": "RMSE", "multiclass": "MultiClass"}
GROW_POLICIES = {"depthwise": "Depthwise", "leafwise": "Lossguide", "symmetric": "SymmetricTree"}
TASK_TYPES = {"cuda": "GPU", "cpu": "CPU"}
DEEPEST = 16


class CatBoost(Library):
    name = package = "catboost"
    has_vector_leaves = True

    def bin(self, table, settings):
        pool = self.module.Pool(
            table.features, table.labels, cat_features=[*table.categorical], thread_count=settings.threads
        )
        pool.quantize(border_count=settings.bins - 1, task_type=TASK_TYPES[settings.device])
        return pool

    def train(self, dataset, table, settings):
        watched = (table.held_out_features, table.held_out_labels) if settings.watches_auc else None
        return self.module.CatBoost(self.parameters(table, settings)).fit(dataset, eval_set=watched)

    def parameters(self, table, settings):
        leaves = {"max_leaves": settings.max_leaves} if settings.max_leaves else {}
        one_gpu = {"devices": "0"} if settings.on_gpu else {}
        sampling = {"bootstrap_type": "Bernoulli", "subsample": settings.sampled_share}
        # On a GPU it samples columns only for ranking.
        sampling |= {} if settings.on_gpu else {"rsm": settings.sampled_share}
        # By default it computes the training loss in every round.
        metrics = {"eval_metric": "AUC"} if settings.watches_auc else {"metric_period": settings.rounds}
        return {
            **leaves,
            **one_gpu,
            **(sampling if settings.sampled_share < 1 else {"bootstrap_type": "No"}),
            **metrics,
            "loss_function": LOSSES[table.task],
            "iterations": settings.rounds,
            "learning_rate": settings.learning_rate,
            "grow_policy": GROW_POLICIES[settings.policy],
            "depth": settings.max_depth or DEEPEST,
            "l2_leaf_reg": settings.l2,
            "boosting_type": "Plain",
            "random_strength": 0,
            "score_function": "L2",
            "leaf_estimation_method": "Newton",
            "leaf_estimation_iterations": 1,
            "boost_from_average": table.task != "multiclass",
            "task_type": TASK_TYPES[settings.device],
            "thread_count": settings.threads,
            "allow_writing_files": False,
            "logging_level": "Silent",
        }

    def predict(self, model, features, task):
        if task == "regression":
            return model.predict(features)
        probabilities = model.predict(features, prediction_type="Probability")
        return probabilities[:, 1] if task == "binary" else probabilities

    def caveat(self, task, settings):
        differences = ["has no minimum child weight"]
        if settings.max_depth is None:
            differences.append(f"stops at depth {DEEPEST}")
        if task == "multiclass":
            differences.append("grows one tree per round for all classes")
        if settings.on_gpu:
            differences.append("reserves most of the free device memory")
        return "; ".join(differences)
