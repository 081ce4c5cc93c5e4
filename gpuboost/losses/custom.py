"""Users' losses: a scalar function that is compiled like ours, or a function of whole arrays."""

import functools
from collections.abc import Mapping
from dataclasses import InitVar, dataclass
from types import FunctionType
from typing import Any, Self

import cloudpickle
import numpy as np

from gpuboost.data.shards import Shard
from gpuboost.losses.base import Loss, PerRow, across_rows, elementwise, stored_derivatives
from gpuboost.losses.examples import Examples, Units
from gpuboost.losses.log_loss import BinaryLogLoss, MultiLabelLogLoss, SoftmaxLogLoss
from gpuboost.losses.ranking import RankingLoss, gain_parameter
from gpuboost.losses.survival import SurvivalLoss
from gpuboost.losses.user_arrays import ArrayFunction, as_given, name_of
from gpuboost.losses.user_code import LossCompileError, portable
from gpuboost_kernels.portable.maths import F
from gpuboost_kernels.sources import Translator
from gpuboost_kernels.steps import Array, Function, OnHost

COMPILED: dict[str, Function] = {}  # by fingerprint, so that fitting again compiles nothing


class ScalarLoss:
    """What `@gpuboost.loss` returns. It can still be called, and it pickles by value."""

    def __init__(self, function: Function) -> None:
        if not isinstance(function, FunctionType):
            raise TypeError(f"@gpuboost.loss takes a plain function f(y, score), not {function!r}")
        functools.update_wrapper(self, function)  # type: ignore[arg-type]
        self.scalar_function = function

    def __call__(self, *args: Any, **named: Any) -> Any:
        return self.scalar_function(*args, **named)

    def __repr__(self) -> str:
        return f"loss({name_of(self)})"

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (cloudpickle.dumps(self.scalar_function),)

    def compiled(self) -> Function:
        """The portable function, with the values that its globals have now."""
        from gpuboost_kernels.cpu.lowering import pair_function_fault

        function = portable(self.scalar_function)
        key = Translator(lambda each: each, {}).fingerprint(function)
        if key not in COMPILED:
            if fault := pair_function_fault(function):
                raise LossCompileError(
                    function, f"must take (y, score) and return (gradient, hessian): {fault}"
                )
            COMPILED[key] = function
        return COMPILED[key]


def _unpickled(pickled: bytes) -> ScalarLoss:
    return ScalarLoss(cloudpickle.loads(pickled))


def loss(function: Function) -> ScalarLoss:
    """Makes `def f(y, score): return gradient, hessian` an `objective` that is compiled for both devices.

    It may use arithmetic, `if`, `gpuboost.math` and other such functions. See docs/losses.md.
    """
    return ScalarLoss(function)


@dataclass(frozen=True, kw_only=True)
class Custom(Loss):
    """Prediction needs only the link, so the function is neither saved nor pickled with the model."""

    name: str
    function: InitVar[Any] = None

    def __post_init__(self, function: Any) -> None:
        object.__setattr__(self, "_function", function)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_function": None}

    def units(self, targets: Array, shard: Shard) -> Units:
        return Units()

    def check(self, examples: Examples) -> None:
        super().check(examples)
        examples.require_moderate_targets()

    def closed_form_start(self, examples: Examples) -> Any:
        return None

    def derivatives(self, examples: Examples) -> PerRow:
        function = vars(self)["_function"]
        if isinstance(function, ScalarLoss):
            return PerRow(elementwise(function.compiled()))
        return _from_arrays(function, examples)


@across_rows
def _from_arrays(function: Function, examples: Examples) -> PerRow:
    backend, rows, call = examples.backend, examples.rows, ArrayFunction(function)
    pairs, scores = backend.xp.empty((examples.count, 2 * len(rows.scores)), F), as_given(rows.scores.T)

    def differentiate() -> None:
        result = call(as_given(rows.targets.T), scores)
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise ValueError(f"the objective {name_of(function)} must return (gradient, hessian)")
        for column, (part, values) in enumerate(zip(("gradient", "hessian"), result, strict=True)):
            if np.shape(values) not in (scores.shape, ()):
                raise ValueError(
                    f"the objective {name_of(function)} returned a {part} of shape {np.shape(values)} "
                    f"for scores of shape {scores.shape}"
                )
            as_given(pairs[:, column::2])[...] = backend.to_device(values)

    return stored_derivatives(pairs, OnHost(differentiate))


@dataclass(frozen=True, kw_only=True)
class CustomRegression(Custom):
    metric = "rmse"


@dataclass(frozen=True, kw_only=True)
class CustomBinary(Custom, BinaryLogLoss):
    pass


@dataclass(frozen=True, kw_only=True)
class CustomSoftmax(Custom, SoftmaxLogLoss):
    pass


@dataclass(frozen=True, kw_only=True)
class CustomMultiLabel(Custom, MultiLabelLogLoss):
    pass


@dataclass(frozen=True, kw_only=True)
class CustomRanking(Custom, RankingLoss):
    pass


@dataclass(frozen=True, kw_only=True)
class CustomSurvival(Custom, SurvivalLoss):
    metric = "concordance"


def custom_loss(task: str, params: Mapping[str, Any], size: int) -> Loss:
    function = params["objective"]
    own: dict[str, Any] = {"name": name_of(function), "function": function}
    if task == "classification" and size <= 2:
        return CustomBinary(**own)
    if task == "classification" and isinstance(function, ScalarLoss):
        raise ValueError(
            f"a scalar loss sees one score, but {size} classes have one each: "
            "pass a function of arrays, f(y, scores), without @gpuboost.loss"
        )
    if task == "ranking":
        return CustomRanking(gain=gain_parameter(params), **own)
    kinds = {kind.task: kind for kind in (CustomRegression, CustomSoftmax, CustomMultiLabel, CustomSurvival)}
    return kinds[task](outputs=size, **own)
