"""CatBoost's parameters, with the defaults that it has on the CPU."""

from typing import Any

from gpuboost.translation import conversions
from gpuboost.translation.source import Params, Source, Vocabulary

VOCABULARY = Vocabulary(
    "CatBoost",
    translated="""
        iterations n_estimators num_boost_round num_trees
        learning_rate eta
        depth max_depth
        max_leaves num_leaves
        grow_policy
        min_data_in_leaf min_child_samples
        l2_leaf_reg reg_lambda
        border_count max_bin
        rsm colsample_bylevel
        bootstrap_type
        subsample
        monotone_constraints
        cat_features
        classes_count
        class_weights
        auto_class_weights
        scale_pos_weight
        early_stopping_rounds
        od_type
        od_wait
        eval_fraction
        eval_metric
        custom_metric custom_loss
        random_seed random_state
        n_jobs thread_count
        task_type
        devices
        loss_function objective
    """,
    dropped="""
        verbose verbose_eval silent logging_level metric_period name train_dir allow_writing_files metadata
        save_snapshot snapshot_file snapshot_interval used_ram_limit gpu_ram_part pinned_memory_size
        gpu_cat_features_storage data_partition allow_const_label pool_metainfo_options
        use_best_model best_model_min_trees
    """,
    fixed={
        "boosting_type": ("Plain",),
        "random_strength": (1.0, 0.0),
        "random_score_type": ("NormalWithModelSizeDecrease",),
        "bagging_temperature": (1.0, 0.0),
        "sampling_frequency": ("PerTree",),
        "sampling_unit": ("Object",),
        "score_function": ("Cosine", "L2", "NewtonL2"),
        "leaf_estimation_method": ("Newton",),
        "leaf_estimation_iterations": (1,),
        "leaf_estimation_backtracking": ("AnyImprovement", "No"),
        "boost_from_average": (True,),
        "feature_border_type": ("GreedyLogSum", "Median"),
        "nan_mode": ("Min",),
        "one_hot_max_size": (2,),
        "model_size_reg": (0.5, 0.0),
        "model_shrink_rate": (0.0,),
        "langevin": (False,),
        "posterior_sampling": (False,),
        "has_time": (False,),
        "od_pval": (0.0,),
    },
)
# For each loss, ours and the options that carry over: (their name, our name, their default).
OBJECTIVES: dict[str, tuple[str, list[tuple[str, str, Any]]]] = {
    "RMSE": ("squared_error", []),
    "MultiRMSE": ("squared_error", []),
    "MAE": ("absolute_error", []),
    "Huber": ("huber", [("delta", "huber_delta", None)]),
    "Quantile": ("quantile", [("alpha", "quantile", 0.5)]),
    "MultiQuantile": ("quantile", [("alpha", "quantile", 0.5)]),
    "Poisson": ("poisson", []),
    "Tweedie": ("tweedie", [("variance_power", "tweedie_power", None)]),
    "RMSEWithUncertainty": ("normal", []),
    "Logloss": ("log_loss", []),
    "MultiClass": ("log_loss", []),
    "MultiLogloss": ("log_loss", []),
    "PairLogit": ("pairwise", []),
    "Cox": ("cox", []),
    "SurvivalAft": ("aft", [("dist", "aft_distribution", "normal"), ("scale", "aft_scale", 1.0)]),
}
METRICS = {
    **dict.fromkeys(["RMSE", "MultiRMSE"], "rmse"),
    **dict.fromkeys(["Logloss", "MultiClass", "MultiLogloss"], "log_loss"),
    **dict.fromkeys(["Accuracy", "ZeroOneLoss"], "error"),
    "MAE": "mae",
    "AUC": "auc",
    "PRAUC": "average_precision",
    "Poisson": "poisson_deviance",
    "NDCG": "ndcg",
    "MAP": "map",
}
POLICIES = {"SymmetricTree": "symmetric", "Depthwise": "depthwise", "Lossguide": "leafwise"}
USUAL_CLASSES = 5  # its softmax ratio is within a quarter of that of any number from 3 up


def translate(source: Source) -> Params:
    policy = POLICIES[source.one_of("grow_policy", POLICIES, "SymmetricTree")]
    loss, objective = _objective(source)
    is_softmax = loss == "MultiClass"
    params = {
        **source.renamed(
            n_estimators=("iterations", 1000),
            learning_rate=("learning_rate", 0.03),
            max_depth=("depth", 6),
            reg_lambda=("l2_leaf_reg", 3.0),
            colsample_bylevel=("rsm", 1.0),
            random_state=("random_seed", 0),
        ),
        "grow_policy": policy,
        "max_leaves": source.get("max_leaves", 31) if policy == "leafwise" else None,
        "min_child_samples": 1 if policy == "symmetric" else source.get("min_data_in_leaf", 1),
        "max_bin": conversions.bins(source, "border_count", source.get("border_count", 254) + 1),
        **dict.fromkeys(["min_child_weight", "min_split_gain", "max_delta_step"], 0.0),
        "multi_strategy": "multi_output_tree" if is_softmax or "Multi" in loss else "one_output_per_tree",
        "category_encoding": "target",
        **({"categorical_features": list(source.get("cat_features"))} if "cat_features" in source else {}),
        **objective,
        **_sampling(source, is_softmax),
        **_class_weight(source),
        **_stopping(source, loss),
        **conversions.constraints(source),
        **conversions.machine(source, _device(source)),
    }
    ratio = conversions.softmax_ratio(source.get("classes_count", 0) or USUAL_CLASSES)
    return conversions.rescaled(params, ratio) if is_softmax else params


def _options(text: str) -> tuple[str, dict[str, str]]:
    """Splits text such as "Quantile:alpha=0.1;delta=0"."""
    name, _, rest = text.partition(":")
    return name, {key: value for key, _, value in (item.partition("=") for item in rest.split(";") if item)}


def _objective(source: Source) -> tuple[str, Params]:
    """Their name for the loss, and our parameters."""
    if "loss_function" not in source:
        return "", {}
    loss, options = _options(str(source.get("loss_function")))
    name, own = OBJECTIVES.get(loss, ("", []))
    if not name or options.keys() - {theirs for theirs, _, _ in own}:
        source.refuse("loss_function", "see docs/losses.md")
        return "", {}
    params: Params = {"objective": name}
    for theirs, ours, default in own:
        if theirs not in options and default is None:
            source.complain(f"the {loss} loss needs its option {theirs}")
        params[ours] = _option_value(options[theirs], default) if theirs in options else default
    return loss, params


def _option_value(text: str, default: Any) -> Any:
    if isinstance(default, str):
        return text.lower()
    values = [*map(float, conversions.numbers(text))]
    return values[0] if len(values) == 1 else values


def _sampling(source: Source, is_softmax: bool) -> Params:
    """The Bayesian bootstrap keeps every row, at a random weight."""
    default = "Bayesian" if is_softmax and "subsample" not in source else "MVS"
    shares = {"MVS": 0.8, "Bernoulli": 0.66, "Bayesian": 1.0, "No": 1.0}
    kind = source.one_of("bootstrap_type", shares, default)
    if shares[kind] == 1:
        source.require("subsample", 1.0)
    return conversions.sampling(source.get("subsample", shares[kind]), kind == "MVS")


def _class_weight(source: Source) -> Params:
    if source.one_of("auto_class_weights", ("None", "Balanced"), "None") == "Balanced":
        return {"class_weight": "balanced"}
    if (weights := source.get("class_weights")) is None:
        return conversions.positive_weight(source)
    return {"class_weight": dict(weights if isinstance(weights, dict) else enumerate(weights))}


def _stopping(source: Source, loss: str) -> Params:
    """CatBoost's other overfitting detector does nothing at its default threshold."""
    is_counting = source.one_of("od_type", ("Iter", "IncToDec"), "IncToDec") == "Iter"
    patience = source.get("early_stopping_rounds", source.get("od_wait", 20) if is_counting else 0)
    watched, deciding = source.get("custom_metric", []), source.get("eval_metric")
    given = [watched] if isinstance(watched, str) else list(watched)
    given += [deciding or loss] if deciding or given else []
    names = {"": "auto", loss: "auto", str(source.get("loss_function", "")): "auto"} | METRICS
    spelled = [each.replace(":top=", "@") if isinstance(each, str) else each for each in given]
    share = source.get("eval_fraction", 0.0)
    return {
        "early_stopping_rounds": conversions.limit(patience),
        **({"validation_fraction": share} if share else {}),
        **conversions.metrics(source, spelled, names),
    }


def _device(source: Source) -> str | None:
    if source.get("task_type") != "GPU" or "devices" not in source:
        return source.get("task_type")
    numbers = conversions.listed(source.get("devices"))
    if len(numbers) != 1 or not str(numbers[0]).isdecimal():
        source.refuse("devices", "a fit runs on one GPU")
        return None
    return f"cuda:{numbers[0]}"
