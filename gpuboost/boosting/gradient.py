"""Gradient boosting: Newton's steps as in XGBoost, or Friedman's least-squares trees with a line search."""

from gpuboost.boosting.grower import Grower
from gpuboost.boosting.journal import Journal
from gpuboost.boosting.leaves import Leaves, add_leaves, locate_leaves
from gpuboost.boosting.method import Method, Setup
from gpuboost.boosting.monotone import keep_monotone
from gpuboost.boosting.refit import refit_leaves
from gpuboost.boosting.sampling import draw_sample
from gpuboost.boosting.sketch import SKETCH_PLANES, sketched
from gpuboost.boosting.statistics import Statistics, weighted
from gpuboost_kernels.portable.layout import Search
from gpuboost_kernels.steps import Steps


class GradientBoosting(Method):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        outputs, shape = setup.loss.outputs, setup.shape
        self._width = outputs if setup.params["multi_strategy"] == "multi_output_tree" else 1
        self.journal = Journal(
            setup.backend, outputs // self._width, shape.settings.max_splits, self._width, shape.search.sets
        )
        self._leaves: Leaves | None = None
        self.steps = self._round()

    def _round(self) -> Steps:
        return [self._grow(), self._update_scores()]

    def _grow(self) -> Steps:
        setup, shelf, clock, trees = (
            self.setup,
            self.journal.shelf,
            self.journal.clock,
            self.journal.trees_per_round,
        )
        backend, params, loss, (examples, bins) = setup.backend, setup.params, setup.loss, setup.train
        derivatives, line_search = loss.derivatives(examples), loss.line_search(examples)
        least_squares = (
            params["step"] == "gradient" and line_search is None
        )  # else the Hessians are 1 already
        sketching = least_squares or self._width > 1
        refitting = sketching or line_search is not None
        shape = setup.shape.refitted(min(self._width, SKETCH_PLANES)) if refitting else setup.shape
        seed = shape.settings.seed

        own = searched = Statistics(
            backend, loss.outputs, examples.count, Search() if sketching else shape.search
        )
        sample, draw = draw_sample(backend, params["sampling"], params["subsample"], own, seed, clock)
        steps = [
            derivatives.before,
            own.fill(weighted(derivatives.item), examples.rows, *derivatives.args),
            draw,
        ]
        if sketching:
            searched, sketch = sketched(
                backend, own, trees, shape.search, least_squares, examples.rows, sample, seed, clock
            )
            steps.append(sketch)
        steps.append(
            Grower(backend, bins, shape, trees).grow(
                searched.values, searched.exponents, sample.codes, shelf, clock
            )
        )
        if refitting:
            self._leaves, locate = locate_leaves(backend, shelf, bins)
            steps += [locate, refit_leaves(setup, self._leaves, sample, derivatives, own, line_search, clock)]
        if (refitting or shape.search.symmetric) and setup.shape.features["direction"].any():
            steps.append(keep_monotone(backend, shelf, setup.shape.features, loss.outputs, clock))
        return steps

    def _update_scores(self) -> Steps:
        setup, shelf, scores = self.setup, self.journal.shelf, self.setup.train.examples.rows.scores
        steps = [each.add(shelf.forest, shelf.starts) for each in setup.others]
        if self._leaves is None:
            return setup.train.add(shelf.forest, shelf.starts), steps
        return setup.backend.map(add_leaves, scores.shape[::-1], self._leaves, scores), steps
