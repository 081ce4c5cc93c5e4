"""Makes a user's scalar function portable: float32 throughout, and the same bits on every device.

It works on bytecode, because a function from a notebook or `exec` may have no source.
"""

import builtins
import dis
import math
from itertools import pairwise
from numbers import Integral, Real
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

import gpuboost.math
from gpuboost_kernels.portable.maths import F, clip, larger, smaller
from gpuboost_kernels.sources import Namespace, mark_private, references, renamed
from gpuboost_kernels.steps import Function, Scalar


def _sign(value: Scalar) -> Scalar:
    return F(1) if value > 0 else F(-1) if value < 0 else F(0)


def _absolute(value: Scalar) -> Scalar:
    return abs(value)


def _where(condition: Scalar, chosen: Scalar, otherwise: Scalar) -> Scalar:
    return chosen if condition else otherwise


OURS = {name: getattr(gpuboost.math, name) for name in gpuboost.math.__all__}
STAND_INS: dict[Any, Any] = {
    **{
        getattr(module, name): own
        for module in (math, np)
        for name, own in OURS.items()
        if hasattr(module, name)
    },
    **{own: own for own in (*OURS.values(), F, bool, int, len, range)},
    **dict.fromkeys([abs, math.fabs, np.abs], _absolute),
    **dict.fromkeys([max, np.maximum], larger),
    **dict.fromkeys([min, np.minimum], smaller),
    pow: OURS["pow"],
    float: F,
    np.sign: _sign,
    np.clip: clip,
    np.where: _where,
}
ADVICE = f"Use arithmetic, comparisons, abs, min and max of two values, and gpuboost.math ({', '.join(OURS)})"
LOADS = "LOAD_CONST", "LOAD_SMALL_INT", "LOAD_GLOBAL", "LOAD_DEREF"
REFUSED = {
    "RAISE_VARARGS": "raise or assert",
    "IMPORT_NAME": "an import inside the function",
    "MAKE_FUNCTION": "a function defined inside it",
    "STORE_GLOBAL": "an assignment to a global",
    "%": "the % operator",
    "//": "the // operator",
}


class LossCompileError(TypeError):
    """A function under `@gpuboost.loss` uses something that cannot run on both devices."""

    def __init__(self, function: Function, reason: str, line: int | None = None) -> None:
        code = function.__code__
        place = f"{code.co_filename}, line {line or code.co_firstlineno}"
        super().__init__(f"the loss cannot be compiled: {function.__name__} ({place}) {reason}")

    def __reduce__(self) -> tuple[Any, ...]:
        return TypeError, self.args


def portable(function: FunctionType, callers: tuple[Function, ...] = ()) -> FunctionType:
    """A copy with float32 numbers, the present values of its globals, and our own mathematical functions."""
    if function in callers:
        raise LossCompileError(function, "calls itself")
    steps, known = list(dis.get_instructions(function)), vars(builtins) | references(function)
    literals = _checked_exponents(function, steps, known)
    # Where integers may count or index, they stay integers, at the price of some float64 arithmetic.
    counts = any(step.opname in ("FOR_ITER", "BINARY_SUBSCR") or step.argrepr == "[]" for step in steps)
    bindings: dict[str, Any] = {}
    for step, following in zip(steps, [*steps[1:], steps[-1]], strict=True):
        if step.opname in ("LOAD_GLOBAL", "LOAD_DEREF"):
            name, line = step.argval, step.positions and step.positions.lineno
            if name not in known:
                raise LossCompileError(function, f"uses {name}, which is not defined", line)
            attributes = _attributes(steps[steps.index(following) :])
            try:
                bindings[name] = _stand_in(
                    known[name], attributes, bindings.get(name), counts, (*callers, function)
                )
            except LookupError:
                spelled = ".".join([name, *attributes])
                raise LossCompileError(function, f"uses {spelled}. {ADVICE}", line) from None
        elif step.opname in LOADS[:2] and isinstance(step.argval, int | float | tuple):
            # A literal that is not narrowed would widen all that it touches.
            literals.setdefault(step.offset, _narrowed(step.argval, counts))
    copy = renamed(function, function.__name__, bindings)
    copy.__code__ = _with_literals(copy.__code__, literals)
    copy.__defaults__, copy.__module__ = _narrowed(function.__defaults__, counts), __name__
    return mark_private(copy)


def _checked_exponents(function: Function, steps: list[Any], known: dict[str, Any]) -> dict[int, Any]:
    """Each exponent, by the offset that loads it. Only a whole one compiles to multiplications."""
    exponents = {}
    for previous, step in pairwise(steps):
        operation = step.argrepr.rstrip("=") if step.opname == "BINARY_OP" else step.opname
        if operation in REFUSED:
            raise LossCompileError(function, f"uses {REFUSED[operation]}", step.positions.lineno)
        if operation == "**":
            value: Any = known.get(previous.argval) if previous.opname in LOADS[2:] else previous.argval
            whole = isinstance(value, Real) and float(value).is_integer() and abs(float(value)) <= 64
            if previous.opname not in LOADS or not whole or step.is_jump_target:
                reason = "uses ** with an exponent that is not a small whole constant. Use gpuboost.math.pow"
                raise LossCompileError(function, reason, step.positions.lineno)
            exponents[previous.offset] = int(value)
    return exponents


def _attributes(steps: list[Any]) -> list[str]:
    return (
        [steps[0].argval, *_attributes(steps[1:])] if steps[0].opname in ("LOAD_ATTR", "LOAD_METHOD") else []
    )


def _stand_in(
    value: Any, attributes: list[str], so_far: Any, counts: bool, callers: tuple[Function, ...]
) -> Any:
    """Raises LookupError for what has no portable equivalent."""
    if attributes and hasattr(value, attributes[0]) and not isinstance(value, Real):
        space, (name, *rest) = so_far or Namespace("user"), attributes
        setattr(
            space, name, _stand_in(getattr(value, name), rest, getattr(space, name, None), counts, callers)
        )
        return space
    if attributes or isinstance(value, ModuleType):
        raise LookupError
    if isinstance(value, Real) or (
        isinstance(value, tuple) and all(isinstance(each, Real) for each in value)
    ):
        return _narrowed(value, counts)
    value = getattr(value, "scalar_function", value)
    if (
        isinstance(value, FunctionType)
        and value not in STAND_INS
        and not (value.__module__ or "").startswith("numpy")
    ):
        return portable(value, callers)
    return STAND_INS[value if callable(value) and value.__hash__ else None]


def _narrowed(value: Any, counts: bool) -> Any:
    if isinstance(value, tuple):
        return tuple(_narrowed(each, counts) for each in value)
    kept = not isinstance(value, Real) or isinstance(value, bool) or (counts and isinstance(value, Integral))
    return value if kept else F(value)


def _with_literals(code: CodeType, numbers: dict[int, Any]) -> CodeType:
    """Makes the instruction at each offset load that constant, as far as one byte can number them."""
    instructions, constants = bytearray(code.co_code), list(code.co_consts)
    ends = dict(pairwise(step.offset for step in dis.get_instructions(code)))
    for offset, number in list(numbers.items())[: max(256 - len(constants), 0)]:
        padding = (ends[offset] - offset) // 2 - 1
        instructions[offset : ends[offset]] = [
            dis.opmap["LOAD_CONST"],
            len(constants),
            *[dis.opmap["NOP"], 0] * padding,
        ]
        constants.append(number)
    return code.replace(co_code=bytes(instructions), co_consts=tuple(constants))
