"""XGBoost's parameters, with the defaults of its scikit-learn estimators."""

import math

from gpuboost.translation import conversions
from gpuboost.translation.source import Params, Source, Vocabulary

VOCABULARY = Vocabulary(
    "XGBoost",
    translated="""
        n_estimators num_boost_round num_round
        learning_rate eta
        gamma min_split_loss
        reg_lambda lambda
        reg_alpha alpha
        random_state seed
        n_jobs nthread
        max_depth
        max_leaves
        max_bin
        grow_policy
        min_child_weight
        max_delta_step
        subsample
        sampling_method
        colsample_bytree
        colsample_bylevel
        colsample_bynode
        rate_drop
        scale_pos_weight
        monotone_constraints
        interaction_constraints
        multi_strategy
        feature_types
        early_stopping_rounds
        eval_metric
        device
        tree_method
        objective
        quantile_alpha
        tweedie_variance_power
        aft_loss_distribution
        aft_loss_distribution_scale
        lambdarank_num_pair_per_sample
        ndcg_exp_gain
    """,
    dropped="""
        verbosity silent verbose verbose_eval validate_parameters importance_type enable_categorical
        use_label_encoder num_class num_target predictor gpu_id max_cached_hist_node use_rmm
        disable_default_eval_metric seed_per_iteration
    """,
    fixed={
        "booster": ("gbtree", "dart"),
        "missing": (math.nan,),
        "num_parallel_tree": (1,),
        "process_type": ("default",),
        "refresh_leaf": (1,),
        "sample_type": ("uniform",),
        "normalize_type": ("tree",),
        "one_drop": (0,),
        "skip_drop": (0.0,),
        "max_cat_to_onehot": (2**32 - 1, 4, 1),
        "max_cat_threshold": (64,),
        "lambdarank_pair_method": ("topk",),
        "lambdarank_unbiased": (False,),
        "lambdarank_normalization": (True,),
        "lambdarank_score_normalization": (True,),
    },
)
OBJECTIVES = {
    "reg:squarederror": "squared_error",
    "reg:linear": "squared_error",
    "reg:absoluteerror": "absolute_error",
    "reg:quantileerror": "quantile",
    "count:poisson": "poisson",
    "reg:gamma": "gamma",
    "reg:tweedie": "tweedie",
    "binary:logistic": "log_loss",
    "binary:logitraw": "log_loss",
    "multi:softprob": "log_loss",
    "multi:softmax": "log_loss",
    "rank:ndcg": "lambdarank",
    "rank:pairwise": "pairwise",
    "survival:cox": "cox",
    "survival:aft": "aft",
}
METRICS = {
    "rmse": "rmse",
    "mae": "mae",
    "logloss": "log_loss",
    "mlogloss": "log_loss",
    "error": "error",
    "merror": "error",
    "auc": "auc",
    "aucpr": "average_precision",
    "ndcg": "ndcg",
    "map": "map",
    "quantile": "pinball",
    "poisson-nloglik": "poisson_deviance",
    "gamma-nloglik": "gamma_deviance",
    "gamma-deviance": "gamma_deviance",
    "tweedie-nloglik": "tweedie_deviance",
    "cox-nloglik": "auto",
    "aft-nloglik": "aft_nll",
}


def translate(source: Source) -> Params:
    objective = _objective(source)
    method = source.one_of("tree_method", ("auto", "hist", "approx", "exact", "gpu_hist"), "auto")
    policy = source.one_of("grow_policy", ("depthwise", "lossguide"), "depthwise")
    sampling = source.one_of("sampling_method", ("uniform", "gradient_based"), "uniform")
    categorical = [column for column, kind in enumerate(source.get("feature_types", ())) if kind == "c"]
    return {
        **source.renamed(
            n_estimators=("n_estimators", 100),
            learning_rate=("learning_rate", 0.3),
            reg_lambda=("reg_lambda", 1.0),
            reg_alpha=("reg_alpha", 0.0),
            min_split_gain=("gamma", 0.0),
            min_child_weight=("min_child_weight", 1.0),
            max_delta_step=("max_delta_step", 0.7 if objective.get("objective") == "poisson" else 0.0),
            colsample_bytree=("colsample_bytree", 1.0),
            colsample_bylevel=("colsample_bylevel", 1.0),
            colsample_bynode=("colsample_bynode", 1.0),
            dropout_rate=("rate_drop", 0.0),
            multi_strategy=("multi_strategy", "one_output_per_tree"),
            random_state=("random_state", 0),
        ),
        "grow_policy": "leafwise" if policy == "lossguide" else "depthwise",
        "max_depth": conversions.limit(source.get("max_depth", 6)),
        "max_leaves": conversions.limit(source.get("max_leaves", 0)),
        "max_bin": conversions.bins(source, "max_bin", source.get("max_bin", 256)),
        "category_encoding": "auto",  # it splits off one level at a time; our sets alone would overfit
        "early_stopping_rounds": conversions.limit(source.get("early_stopping_rounds", 0)),
        **({"categorical_features": categorical} if categorical else {}),
        **objective,
        **conversions.sampling(source.get("subsample", 1.0), sampling == "gradient_based"),
        **({} if str(source.get("objective")).startswith("multi:") else conversions.positive_weight(source)),
        **conversions.constraints(source, "alone"),
        **conversions.metrics(source, conversions.listed(source.get("eval_metric", ())), METRICS),
        **conversions.machine(source, source.get("device", "cuda" if method == "gpu_hist" else None)),
    }


def _objective(source: Source) -> Params:
    if "objective" not in source:
        return {}
    name = OBJECTIVES[source.one_of("objective", OBJECTIVES, "reg:squarederror", "see docs/losses.md")]
    params: Params = {"objective": name}
    if name == "quantile":
        levels = source.get("quantile_alpha", [0.5])
        levels = conversions.numbers(levels) if isinstance(levels, str) else conversions.listed(levels)
        params["quantile"] = float(levels[0]) if len(levels) == 1 else [*map(float, levels)]
    if name == "tweedie":
        params["tweedie_power"] = source.get("tweedie_variance_power", 1.5)
    if name == "aft":
        params["aft_distribution"] = source.get("aft_loss_distribution", "normal")
        params["aft_scale"] = source.get("aft_loss_distribution_scale", 1.0)
    if name == "lambdarank":
        params["lambdarank_truncation"] = source.get("lambdarank_num_pair_per_sample", 32)
    if name in ("lambdarank", "pairwise"):
        params["ndcg_gain"] = "exponential" if source.get("ndcg_exp_gain", True) else "linear"
    return params
