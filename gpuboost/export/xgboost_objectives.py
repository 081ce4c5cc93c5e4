"""The XGBoost objective that links scores to predictions as a loss does."""

from typing import Any, NamedTuple

from gpuboost.export.splits import ExportError
from gpuboost.losses.absolute_error import AbsoluteError
from gpuboost.losses.aft import AcceleratedFailureTime
from gpuboost.losses.base import Loss, exponentiated, unscaled
from gpuboost.losses.exponential import doubled_probabilities
from gpuboost.losses.huber import Huber
from gpuboost.losses.log_loss import class_probabilities, label_probabilities, two_probabilities
from gpuboost.losses.quantile import Quantile
from gpuboost.losses.ranking import LambdaRank, RankingLoss
from gpuboost.losses.survival import SurvivalLoss
from gpuboost.losses.tweedie import Tweedie

UNWEIGHTED = {"reg_loss_param": {"scale_pos_weight": "1"}}


class Objective(NamedTuple):
    name: str
    settings: dict[str, Any]
    neutral: float = 0.0  # the base score that adds nothing to a margin
    stretch: float = 1.0  # XGBoost's margin is this many times our score
    classes: int = 0  # only for softmax


def objective_of(loss: Loss) -> Objective:
    """Only the link bears on predictions. Where XGBoost lacks the loss, another with its link stands in."""
    link, _ = loss.link()
    if link in (two_probabilities, label_probabilities, doubled_probabilities):
        return Objective("binary:logistic", UNWEIGHTED, 0.5, 2.0 if link is doubled_probabilities else 1.0)
    if link is class_probabilities:
        settings = {"softmax_multiclass_param": {"num_class": str(loss.outputs)}}
        return Objective("multi:softprob", settings, classes=loss.outputs)
    if link is exponentiated and isinstance(loss, Tweedie | SurvivalLoss):
        return Objective(*_logarithmic(loss), neutral=1.0)
    if link is unscaled or isinstance(loss, Quantile):
        return Objective(*_linear(loss))
    raise ExportError(f"no XGBoost objective has the link of the {type(loss).__name__} loss; use to_onnx")


def _logarithmic(loss: Tweedie | SurvivalLoss) -> tuple[str, dict[str, Any]]:
    if isinstance(loss, AcceleratedFailureTime):
        settings = {
            "aft_loss_distribution": loss.distribution,
            "aft_loss_distribution_scale": str(loss.scale),
        }
        return "survival:aft", {"aft_loss_param": settings}
    if isinstance(loss, SurvivalLoss):
        return "survival:cox", {}
    if loss.power == 1:
        return "count:poisson", {"poisson_regression_param": {"max_delta_step": str(loss.max_step)}}
    if loss.power == 2:
        return "reg:gamma", UNWEIGHTED
    return "reg:tweedie", {"tweedie_regression_param": {"tweedie_variance_power": str(loss.power)}}


def _linear(loss: Loss) -> tuple[str, dict[str, Any]]:
    if isinstance(loss, Quantile):
        return "reg:quantileerror", {"quantile_loss_param": {"quantile_alpha": str([*loss.levels])}}
    if isinstance(loss, Huber):
        return "reg:pseudohubererror", {"pseudo_huber_param": {"huber_slope": str(loss.delta or 1)}}
    if isinstance(loss, AbsoluteError):
        return "reg:absoluteerror", {}
    if isinstance(loss, RankingLoss):
        return "rank:ndcg" if isinstance(loss, LambdaRank) else "rank:pairwise", {"lambdarank_param": {}}
    return "reg:squarederror", UNWEIGHTED
