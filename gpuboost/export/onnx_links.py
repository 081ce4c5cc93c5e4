"""Each link as ONNX operators, from float64 raw scores (rows, outputs) to predictions (rows, columns)."""

from collections.abc import Callable

from gpuboost.export.onnx_graph import Graph
from gpuboost.export.splits import ExportError
from gpuboost.losses.base import Loss, exponentiated, unscaled
from gpuboost.losses.exponential import doubled_probabilities
from gpuboost.losses.log_loss import class_probabilities, label_probabilities, two_probabilities
from gpuboost.losses.normal import mean_and_variance
from gpuboost.losses.quantile import in_order
from gpuboost_kernels.steps import Function

LARGEST_EXPONENT = 80.0  # where `maths.exp` clips its argument


def _exp(graph: Graph, raw: str, limit: float = LARGEST_EXPONENT) -> str:
    return graph.apply("Exp", graph.apply("Clip", raw, -limit, limit))


def _logistic(graph: Graph, raw: str, factors: list[float]) -> str:
    """Of the scores times each factor. Written out, since Sigmoid may round small probabilities to 0."""
    odds = _exp(graph, graph.apply("Mul", raw, [-factor for factor in factors]))
    return graph.apply("Div", 1.0, graph.apply("Add", odds, 1.0))


def _mean_and_variance(graph: Graph, raw: str, outputs: int) -> str:
    return graph.apply("Where", [True, False], raw, _exp(graph, raw, 2 * LARGEST_EXPONENT))


LINKS: dict[Function, Callable[[Graph, str, int], str]] = {
    unscaled: lambda graph, raw, outputs: raw,
    exponentiated: lambda graph, raw, outputs: _exp(graph, raw),
    two_probabilities: lambda graph, raw, outputs: _logistic(graph, raw, [-1.0, 1.0]),
    doubled_probabilities: lambda graph, raw, outputs: _logistic(graph, raw, [-2.0, 2.0]),
    label_probabilities: lambda graph, raw, outputs: _logistic(graph, raw, [1.0]),
    class_probabilities: lambda graph, raw, outputs: graph.apply("Softmax", raw, axis=1),
    in_order: lambda graph, raw, outputs: graph.apply("TopK", raw, [outputs], results=2, axis=1, largest=0),
    mean_and_variance: _mean_and_variance,
}


def linked(graph: Graph, raw: str, loss: Loss) -> str:
    link, _ = loss.link()
    if link not in LINKS:
        raise ExportError(f"the link of the {type(loss).__name__} loss has no ONNX form")
    return LINKS[link](graph, raw, loss.outputs)
