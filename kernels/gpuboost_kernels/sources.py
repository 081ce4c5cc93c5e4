"""Follows a kernel to every plain function and constant that it names, to compile and to cache it."""

import dis
import hashlib
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

from gpuboost_kernels.steps import Function

PRIVATE = "user_"  # begins the fingerprint of a user's function, and of everything that calls one
LOAD_GLOBAL = dis.opmap["LOAD_GLOBAL"]


class Namespace(ModuleType):
    """A module whose attributes are followed and translated, as a function's globals are."""

    def members(self) -> dict[str, Any]:
        return {name: item for name, item in vars(self).items() if not name.startswith("__")}


class Intrinsic:
    """Decorates the definition of a Numba intrinsic, without importing Numba."""

    def __init__(self, definition: Function) -> None:
        self.definition = definition

    def __reduce__(self) -> tuple[Any, ...]:
        return Intrinsic, (self.definition,)

    def __call__(self, *args: Any) -> Any:
        raise TypeError(f"{self.definition.__name__} can be called only in a kernel")

    @cached_property
    def declared(self) -> Any:
        from numba.extending import intrinsic

        return intrinsic(prefer_literal=True)(self.definition)


def mark_private(function: FunctionType) -> FunctionType:
    """Keeps every kernel that reaches the function out of the disk caches."""
    vars(function)[PRIVATE] = True
    return function


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


def renamed(function: Function, name: str, bindings: Mapping[str, Any]) -> FunctionType:
    """A copy of the function in which some global or enclosed names stand for other things."""
    code = function.__code__
    cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
    closure = tuple(CellType(bindings[key]) if key in bindings else cell for key, cell in cells)
    copy = FunctionType(code, {**function.__globals__, **bindings}, name, function.__defaults__, closure)
    copy.__qualname__ = name
    return copy


class Translator:
    """Turns plain functions into one device's functions.

    `decorate` is that device's JIT decorator. `overrides` maps the few portable functions that
    depend on the device to its own versions.
    """

    def __init__(self, decorate: Callable[[Function], Any], overrides: Mapping[Function, Function]) -> None:
        self._decorate, self._overrides = decorate, overrides
        self._fingerprints: dict[Function, str] = {}
        self._translated: dict[Function, Any] = {}

    def fingerprint(self, value: Any) -> str:
        """Changes exactly when the code that `value` compiles to may change."""
        if isinstance(value, Intrinsic):
            return self.fingerprint(value.definition)
        if isinstance(value, Namespace):
            return self._combined(value.members())
        if isinstance(value, ModuleType):
            return value.__name__
        if isinstance(value, CodeType):
            return digest(value.co_code, value.co_names, [*map(self.fingerprint, value.co_consts)])
        if isinstance(value, tuple):
            return digest(getattr(value, "_fields", ()), *map(self.fingerprint, value))
        if not _is_plain(value):
            return repr((getattr(value, "__qualname__", value), getattr(value, "_fields", ())))
        function = self._overrides.get(value, value)
        if function not in self._fingerprints:
            own = self.fingerprint(function.__code__), function.__defaults__
            self._fingerprints[function] = self._combined(
                references(function), own, hasattr(function, PRIVATE)
            )
        return self._fingerprints[function]

    def _combined(self, items: Mapping[str, Any], own: tuple[Any, ...] = (), private: bool = False) -> str:
        named = [(name, self.fingerprint(item)) for name, item in items.items()]
        private = private or any(fingerprint.startswith(PRIVATE) for _, fingerprint in named)
        return PRIVATE * private + digest(*own, named)

    def is_cacheable(self, kernel: Function) -> bool:
        return not self.fingerprint(kernel).startswith(PRIVATE)

    def bind(self, function: Function) -> FunctionType:
        """The function, still plain Python, calling translated functions.

        Its name carries its fingerprint, so that cached machine code never shares a symbol.
        """
        bindings = {name: self.translate(item) for name, item in references(function).items()}
        name = f"{function.__name__.strip('<>')}_{self.fingerprint(function)}"
        return renamed(function, name, bindings)

    def translate(self, value: Any) -> Any:
        if isinstance(value, Intrinsic):
            return value.declared
        if isinstance(value, Namespace):
            module = ModuleType(f"namespace_{self.fingerprint(value)}")
            vars(module).update({name: self.translate(item) for name, item in value.members().items()})
            return module
        if not _is_plain(value):
            return value
        function = self._overrides.get(value, value)
        if function not in self._translated:
            self._translated[function] = self._decorate(self.bind(function))
        return self._translated[function]


def _is_plain(value: Any) -> bool:
    """Functions of NumPy and Numba are the compiler's to provide."""
    return isinstance(value, FunctionType) and not (value.__module__ or "").startswith(("numpy.", "numba."))


def references(function: Function) -> dict[str, Any]:
    code, scope = function.__code__, function.__globals__
    cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
    found = {name: scope[name] for name in _global_names(code) if name in scope}
    return found | {name: cell.cell_contents for name, cell in cells}


def _global_names(code: CodeType) -> Iterator[str]:
    """Decoded here, since `dis.get_instructions` would make a process's first small fit twice as slow."""
    argument = 0
    for operation, byte in zip(code.co_code[::2], code.co_code[1::2], strict=True):
        argument |= byte
        if operation == LOAD_GLOBAL:
            yield code.co_names[argument >> 1]
        argument = argument << 8 if operation == dis.EXTENDED_ARG else 0
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _global_names(constant)
