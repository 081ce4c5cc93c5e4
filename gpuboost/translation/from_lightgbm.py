"""LightGBM's parameters."""

import math

from gpuboost.translation import conversions
from gpuboost.translation.source import Params, Source, Vocabulary

VOCABULARY = Vocabulary(
    "LightGBM",
    translated="""
        num_iterations n_estimators num_boost_round num_iteration n_iter num_tree num_trees num_round \
            num_rounds nrounds max_iter
        learning_rate eta shrinkage_rate
        num_leaves max_leaves num_leaf max_leaf max_leaf_nodes
        max_depth
        max_bin max_bins
        min_data_in_leaf min_child_samples min_data min_data_per_leaf min_samples_leaf
        min_sum_hessian_in_leaf min_child_weight min_hessian min_sum_hessian min_sum_hessian_per_leaf
        lambda_l1 reg_alpha l1_regularization
        lambda_l2 reg_lambda lambda l2_regularization
        min_gain_to_split min_split_gain
        max_delta_step max_leaf_output max_tree_output
        bagging_fraction subsample sub_row bagging
        bagging_freq subsample_freq
        data_sample_strategy
        top_rate
        other_rate
        feature_fraction colsample_bytree sub_feature
        feature_fraction_bynode colsample_bynode sub_feature_bynode
        extra_trees extra_tree
        boosting boosting_type boost
        drop_rate rate_drop
        skip_drop
        xgboost_dart_mode
        monotone_constraints monotone_constraint mc monotonic_cst
        interaction_constraints
        categorical_feature categorical_features categorical_column cat_feature cat_column
        scale_pos_weight
        is_unbalance unbalance unbalanced_sets
        class_weight
        early_stopping_round early_stopping_rounds early_stopping n_iter_no_change
        first_metric_only
        metric metrics metric_types
        eval_at ndcg_eval_at ndcg_at map_eval_at map_at
        seed random_state random_seed
        n_jobs num_threads num_thread nthread nthreads
        device_type device
        objective objective_type application app loss
        num_class num_classes
        alpha
        tweedie_variance_power
        poisson_max_delta_step
        lambdarank_truncation_level
        label_gain
    """,
    dropped="""
        verbosity verbose silent importance_type saved_feature_importance_type metric_freq output_freq
        is_provide_training_metric training_metric is_training_metric train_metric snapshot_freq save_period
        force_col_wise force_row_wise deterministic histogram_pool_size hist_pool_size feature_pre_filter
        is_enable_sparse is_sparse enable_sparse sparse enable_bundle is_enable_bundle bundle
        bin_construct_sample_cnt subsample_for_bin two_round two_round_loading use_two_round_loading
        gpu_platform_id gpu_device_id gpu_use_dp num_gpu tree_learner tree tree_type tree_learner_type
        use_quantized_grad num_grad_quant_bins quant_train_renew_leaf stochastic_rounding
        bagging_seed bagging_fraction_seed feature_fraction_seed extra_seed drop_seed objective_seed
        data_random_seed data_seed
    """,
    fixed={
        "task task_type": ("train",),
        "boost_from_average": (True,),
        "use_missing": (True,),
        "zero_as_missing": (False,),
        "min_data_in_bin": (3, 1),
        "linear_tree linear_trees": (False,),
        "path_smooth": (0.0,),
        "sigmoid": (1.0,),
        "reg_sqrt": (False,),
        "pos_bagging_fraction pos_bagging pos_sub_row pos_subsample": (1.0,),
        "neg_bagging_fraction neg_bagging neg_sub_row neg_subsample": (1.0,),
        "bagging_by_query": (False,),
        "max_drop": (50,),
        "uniform_drop": (False, True),
        "cat_l2": (10.0, 0.0),
        "cat_smooth": (10.0, 0.0),
        "max_cat_threshold": (32,),
        "max_cat_to_onehot": (4, 1),
        "min_data_per_group": (100, 1),
        "monotone_constraints_method mc_method monotone_constraining_method": ("basic",),
        "monotone_penalty mc_penalty ms_penalty monotone_splits_penalty": (0.0,),
        "early_stopping_min_delta": (0.0,),
        "lambdarank_norm": (True,),
    },
    name_beats_alias=True,
)
SQUARED = [
    "regression",
    "regression_l2",
    "l2",
    "mean_squared_error",
    "mse",
    "l2_root",
    "root_mean_squared_error",
    "rmse",
]
ABSOLUTE = ["regression_l1", "l1", "mean_absolute_error", "mae"]
SOFTMAX = ["multiclass", "softmax"]
OBJECTIVES = {
    **dict.fromkeys(SQUARED, "squared_error"),
    **dict.fromkeys(ABSOLUTE, "absolute_error"),
    **dict.fromkeys(["binary", *SOFTMAX], "log_loss"),
    **{name: name for name in ("huber", "quantile", "poisson", "gamma", "tweedie", "lambdarank")},
}
METRICS = {
    **dict.fromkeys(SQUARED, "rmse"),
    **dict.fromkeys(ABSOLUTE, "mae"),
    **dict.fromkeys(["binary", "binary_logloss", "multi_logloss", *SOFTMAX], "log_loss"),
    **dict.fromkeys(["binary_error", "multi_error"], "error"),
    **dict.fromkeys(["gamma", "gamma_deviance"], "gamma_deviance"),
    **dict.fromkeys(["ndcg", "lambdarank"], "ndcg"),
    **dict.fromkeys(["map", "mean_average_precision"], "map"),
    "auc": "auc",
    "average_precision": "average_precision",
    "quantile": "pinball",
    "poisson": "poisson_deviance",
    "tweedie": "tweedie_deviance",
}
NO_METRIC = ("None", "na", "null", "custom")


def translate(source: Source) -> Params:
    boosting = source.one_of("boosting", ("gbdt", "gbrt", "goss", "dart"), "gbdt")
    params = {
        **source.renamed(
            n_estimators=("num_iterations", 100),
            learning_rate=("learning_rate", 0.1),
            max_leaves=("num_leaves", 31),
            min_child_samples=("min_data_in_leaf", 20),
            min_child_weight=("min_sum_hessian_in_leaf", 1e-3),
            reg_lambda=("lambda_l2", 0.0),
            reg_alpha=("lambda_l1", 0.0),
            min_split_gain=("min_gain_to_split", 0.0),
            colsample_bytree=("feature_fraction", 1.0),
            colsample_bynode=("feature_fraction_bynode", 1.0),
            random_state=("seed", 0),
        ),
        "grow_policy": "leafwise",
        "max_depth": conversions.limit(source.get("max_depth", -1)),
        "max_bin": conversions.bins(source, "max_bin", source.get("max_bin", 255)),
        "max_delta_step": max(source.get("max_delta_step", 0.0), 0.0),
        "random_thresholds": bool(source.get("extra_trees", False)),
        "dropout_rate": _dropout_rate(source) if boosting == "dart" else 0.0,
        "category_encoding": "auto",  # its sets are regularised; ours alone would overfit
        "early_stopping_rounds": conversions.limit(source.get("early_stopping_round", 0)),
        **_objective(source),
        **_sampling(source, boosting),
        **_categorical_features(source),
        **_class_weight(source),
        **_metrics(source),
        **conversions.constraints(source, "unused"),
        **conversions.machine(source, source.get("device_type")),
    }
    return conversions.rescaled(params, _hessian_ratio(source))


def _objective(source: Source) -> Params:
    if "objective" not in source:
        return {}
    name = OBJECTIVES[source.one_of("objective", OBJECTIVES, "regression", "see docs/losses.md")]
    own: dict[str, dict[str, tuple[str, float]]] = {
        "huber": {"huber_delta": ("alpha", 0.9)},
        "quantile": {"quantile": ("alpha", 0.9)},
        "tweedie": {"tweedie_power": ("tweedie_variance_power", 1.5)},
        "lambdarank": {"lambdarank_truncation": ("lambdarank_truncation_level", 30)},
    }
    params = {"objective": name, **source.renamed(**own.get(name, {}))}
    if name == "lambdarank":
        params["ndcg_gain"] = [*map(float, conversions.listed(source.get("label_gain", ())))] or "exponential"
    return params


def _hessian_ratio(source: Source) -> float:
    """Ours over LightGBM's. Its softmax has p(1 - p) K / (K - 1), and it inflates Poisson's."""
    objective, classes = source.get("objective"), source.get("num_class", 1)
    if objective == "poisson":
        return math.exp(-source.get("poisson_max_delta_step", 0.7))
    if objective in SOFTMAX and classes < 2:
        source.complain(f"objective={objective!r} needs num_class, on which the size of its steps depends")
    if objective not in (None, *SOFTMAX) or classes < 2:
        return 1.0
    return conversions.softmax_ratio(classes)


def _sampling(source: Source, boosting: str) -> Params:
    if "goss" in (boosting, source.one_of("data_sample_strategy", ("bagging", "goss"), "bagging")):
        return conversions.sampling(source.get("top_rate", 0.2) + source.get("other_rate", 0.1), True)
    is_bagging = source.get("bagging_freq", 0) > 0  # otherwise LightGBM ignores the fraction
    return conversions.sampling(source.get("bagging_fraction", 1.0) if is_bagging else 1.0, False)


def _dropout_rate(source: Source) -> float:
    if source.get("skip_drop", 0.5) or not source.get("xgboost_dart_mode", False):
        source.complain("boosting='dart' has an equivalent only with skip_drop=0 and xgboost_dart_mode=True")
    return source.get("drop_rate", 0.1)


def _categorical_features(source: Source) -> Params:
    columns = source.get("categorical_feature", "auto")
    if isinstance(columns, str):
        if columns.startswith("name:"):
            columns = conversions.listed(columns.removeprefix("name:"))
        else:
            columns = [] if columns == "auto" else conversions.numbers(columns)
    return {"categorical_features": list(columns)} if len(columns) else {}


def _class_weight(source: Source) -> Params:
    is_binary = source.get("objective") not in SOFTMAX  # otherwise LightGBM ignores the first two ways
    ways = [
        conversions.positive_weight(source) if is_binary else {},
        {"class_weight": "balanced"} if is_binary and source.get("is_unbalance", False) else {},
        {"class_weight": source.get("class_weight")} if "class_weight" in source else {},
    ]
    if sum(map(bool, ways)) > 1:
        source.complain("give only one of scale_pos_weight, is_unbalance and class_weight")
    return next(filter(None, ways), {})


def _metrics(source: Source) -> Params:
    default = ["ndcg"] if source.get("objective") == "lambdarank" and "eval_at" in source else []
    given = [name for name in conversions.listed(source.get("metric", default)) if name not in NO_METRIC]
    cuts = conversions.listed(source.get("eval_at", range(1, 6)))
    spelled = []
    for name in given:
        spelled += [f"{name}@{cut}" for cut in cuts] if METRICS.get(name) in ("ndcg", "map") else [name]
    if source.get("first_metric_only", False):  # here the last one decides
        spelled = spelled[1:] + spelled[:1]
    return conversions.metrics(source, spelled, METRICS)
