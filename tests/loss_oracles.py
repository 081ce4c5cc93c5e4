"""Each loss's total over weighted rows, in float64 and as the textbooks write it."""

import numpy as np
from scipy import special, stats

NOISES = {"normal": stats.norm, "logistic": stats.logistic, "extreme": stats.gumbel_l}


def true_class_logs(loss, y, scores):
    if loss.task == "classification" and loss.outputs > 1:
        return np.take_along_axis(special.log_softmax(scores, axis=1), y, axis=1)
    return special.log_expit(np.where(y == 1, scores, -scores))


def tweedie(loss, y, scores, **_):
    def integral(power):
        return np.exp(power * scores) / power if power else scores

    return integral(2 - loss.power) - y * integral(1 - loss.power)


def focal(loss, y, scores, **_):
    logs = true_class_logs(loss, y, scores)
    return -((1 - np.exp(logs)) ** loss.gamma) * logs


def aft(loss, y, scores, event, **_):
    noise = NOISES[loss.distribution](scores, loss.scale)
    return -np.where(event[:, None], noise.logpdf(np.log(y)) - np.log(y), noise.logsf(np.log(y)))


def cox(loss, y, scores, event, sample_weight, **_):
    at_risk = (y <= y.T) @ (sample_weight[:, None] * np.exp(scores))
    return event[:, None] * (np.log(at_risk) - scores)


def over_pairs(stakes):
    """`stakes(loss, labels, scores)` is a matrix for one query, fixed at the scores of `anchor`."""

    def by_row(loss, y, scores, qid, sample_weight, anchor):
        result = np.zeros_like(scores)
        for query in np.unique(qid):
            own = qid == query
            worth = (y[own] > y[own].T) * stakes(loss, y[own, 0], anchor[own, 0])
            weights = sample_weight[own] / sample_weight[own].mean()
            result[own, 0] = (worth * np.logaddexp(0, scores[own].T - scores[own])) @ weights
        return result

    return by_row


def change_in_ndcg(loss, labels, scores):
    gains = labels if loss.gain == "linear" else 2.0**labels - 1
    ranks = stats.rankdata(-scores, "ordinal") - 1
    ideal = np.sum((np.sort(gains)[::-1] / np.log2(np.arange(len(gains)) + 2))[: loss.top])
    change = np.subtract.outer(gains, gains) * np.subtract.outer(*[1 / np.log2(ranks + 2)] * 2)
    return np.abs(change) / (ideal or 1) * (np.minimum.outer(ranks, ranks) < loss.top)


def pinball(loss, y, scores, **_):
    levels = np.array(loss.levels)
    return np.maximum(levels * (y - scores), (levels - 1) * (y - scores))


BY_ROW = {
    "squared_error": lambda loss, y, scores, **_: (scores - y) ** 2 / 2,
    "absolute_error": lambda loss, y, scores, **_: np.abs(scores - y),
    "quantile": pinball,
    "huber": lambda loss, y, scores, **_: special.huber(loss.delta, scores - y),
    "exponential": lambda loss, y, scores, **_: np.exp((1 - 2 * y) * scores),
    "poisson": tweedie,
    "gamma": tweedie,
    "tweedie": tweedie,
    "normal": lambda loss, y, scores, **_: -stats.norm.logpdf(y, scores[:, :1], np.exp(scores[:, 1:] / 2)),
    "log_loss": lambda loss, y, scores, **_: -true_class_logs(loss, y, scores),
    "focal": focal,
    "aft": aft,
    "cox": cox,
    "lambdarank": over_pairs(change_in_ndcg),
    "pairwise": over_pairs(lambda loss, labels, scores: 1 / max(len(labels) - 1, 1)),
}


def total_loss(problem, loss, y, columns, anchor):
    """A function of the scores. Weights have a mean of 1, as in training."""
    weights = columns["sample_weight"] / columns["sample_weight"].mean()
    y, columns = y.reshape(len(y), -1), columns | {"sample_weight": weights, "anchor": anchor}
    return lambda scores: (weights @ BY_ROW[problem.objective](loss, y, scores, **columns)).sum()
