"""What the split search sees when that is not simply each output's gradients and Hessians."""

from typing import NamedTuple

import numpy as np

from gpuboost.boosting.method import Setup
from gpuboost.boosting.sampling import Sample, factor_of
from gpuboost.boosting.statistics import Statistics, exponents_of
from gpuboost.losses.examples import Rows, weight_of
from gpuboost_kernels.portable.hashing import SKETCH, draw_key, mix, shuffled, uniform
from gpuboost_kernels.portable.layout import Search, record
from gpuboost_kernels.portable.maths import F, larger
from gpuboost_kernels.steps import Array, Scalar, Steps

SKETCH_PLANES = 5  # with the Hessian, three pairs
ROUTE = record(plane="i4", sign="f4")


class Sketching(NamedTuple):
    source: Array  # (outputs, rows, 2)
    target: Array  # (trees, rows, planes)
    routes: Array  # ROUTE (outputs of one tree,)
    gradients: int
    least_squares: bool


def sketched(
    setup: Setup,
    source: Statistics,
    trees: int,
    search: Search,
    least_squares: bool,
    sample: Sample,
    clock: Array,
) -> tuple[Statistics, Steps]:
    """A tree's outputs share its gradient planes, and their Hessians are averaged.

    With more outputs than planes, each round adds them to planes at random, with random signs. The
    sum of squares that scores a split is then right on average, at a cost that does not grow with the
    outputs. With `least_squares`, a row's weight stands in for its Hessian: Friedman's tree.
    """
    backend, rows, seed = setup.backend, setup.train.examples.rows, setup.shape.settings.seed
    outputs, count, _ = source.values.shape
    result, routes = Statistics(backend, trees, count, search), backend.records((outputs // trees,), ROUTE)
    sketching = Sketching(source.values, result.values, routes, search.gradients, least_squares)
    return result, [
        backend.map(_draw_route, outputs // trees, routes, search.gradients, seed, clock),
        result.fill_planes(_sketch_row, sketching, rows, sample),
    ]


def _draw_route(output: int, routes: Array, planes: int, seed: int, clock: Array) -> None:
    key, route = draw_key(seed, clock[0].round, SKETCH), routes[output]
    route.plane, route.sign = 1 + output, 1
    if len(routes) > planes:
        route.plane = 1 + shuffled(key, output, len(routes)) % planes
        route.sign = 1 if uniform(mix(key, -1), output) < 0.5 else -1


def _sketch_row(
    row: int, tree: int, sketching: Sketching, rows: Rows, sample: Sample
) -> tuple[Scalar, Scalar]:
    planes, routes, hessian, peak = sketching.target[tree, row], sketching.routes, F(0), F(0)
    for plane in range(sketching.gradients):
        planes[plane + 1] = 0
    for output in range(len(routes)):
        pair = sketching.source[tree + output, row]
        planes[np.uint32(routes[output].plane)] += routes[output].sign * pair[1]
        hessian += pair[0]
    for plane in range(sketching.gradients):
        peak = larger(peak, abs(planes[plane + 1]))
    planes[0] = (
        weight_of(rows, row) * factor_of(sample, row) if sketching.least_squares else hessian / F(len(routes))
    )
    return exponents_of(planes[0], peak)
