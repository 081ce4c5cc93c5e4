"""Turns steps into programs: a device records the runs that it can, and the host does the rest."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from itertools import cycle, groupby
from typing import Any

import numpy as np

from gpuboost_kernels.compile_farm import Job, share_out
from gpuboost_kernels.steps import Array, Function, Launch, OnHost, Repeat, Step, Steps, in_order, launches

Program = Callable[[int], None]  # runs its steps that many times

_MET: set[tuple[str, Function]] = set()  # the kernels, by backend, that `compile_ahead` has looked for


class Runner(ABC):
    name: str
    threads: int  # of the host

    @abstractmethod
    def to_host(self, array: Array) -> np.ndarray:
        """The array's values once all earlier steps have run. On the CPU it is not a copy."""

    def run(self, *steps: Steps) -> None:
        self.record(steps, replayed=False)(1)

    def compile_ahead(self, steps: Steps) -> None:
        """Optional before `record`: shares the compiling between cores.

        Beside a new kernel, those that were met before may have new types of arguments.
        """
        kernels = {(self.name, each.kernel): each for each in launches(steps)}
        if not _MET.issuperset(kernels):
            _MET.update(kernels)
            share_out([*filter(None, map(self._compile_job, kernels.values()))], self.threads)

    @abstractmethod
    def _compile_job(self, launch: Launch) -> Job | None:
        """None if the disk cache has the kernel, or may not have it."""

    def record(self, steps: Steps, replayed: bool = True) -> Program:
        """Compiles the steps. Neighbours that need no host become one graph or native program."""
        parts: list[Program] = []
        for native, group in groupby(in_order(steps), self._is_native):
            run = list(group)
            parts += [self._record_native(run, replayed)] if native else map(self._on_host, run)
        if len(parts) == 1:
            return parts[0]

        def program(times: int) -> None:
            for part in parts * times:
                part(1)

        return program

    def _is_native(self, step: Step) -> bool:
        return isinstance(step, Launch)

    @abstractmethod
    def _record_native(self, steps: list[Any], replayed: bool) -> Program: ...

    def _on_host(self, step: Any) -> Program:
        action = step.action if isinstance(step, OnHost) else self._host_loop(step)

        def program(times: int) -> None:
            for _ in range(times):
                action()

        return program

    def _host_loop(self, loop: Repeat) -> Callable[[], None]:
        """One tree needs about as many waves as the last, so most of them run before the first wait."""
        body, needed, fewer = self.record(loop.body), 1, cycle([0, 0, 0, 1])

        def action() -> None:
            nonlocal needed
            needed = max(1, needed - next(fewer))  # now and then, see if fewer will do
            body(needed)
            while self.to_host(loop.pending).any():
                body(1)
                needed += 1

        return action
