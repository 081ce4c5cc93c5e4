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
        setup, journal = self.setup, self.journal
        backend, params, loss, (examples, bins) = setup.backend, setup.params, setup.loss, setup.train
        shelf, clock, trees = journal.shelf, journal.clock, journal.trees_per_round
        derivatives, line_search = loss.derivatives(examples), loss.line_search(examples)
        # A loss with a line search has Hessians of 1 already.
        least_squares = params["step"] == "gradient" and line_search is None
        sketching = least_squares or self._width > 1
        refitting = sketching or line_search is not None
        shape = setup.shape.refitted(min(self._width, SKETCH_PLANES)) if refitting else setup.shape
        search, seed = shape.search, shape.settings.seed

        # Each row's gradients and Hessians, and a sample of the rows.
        own = seen = Statistics(backend, loss.outputs, examples.count, Search() if sketching else search)
        differentiate = own.fill(weighted(derivatives.item), examples.rows, *derivatives.args)
        sample, draw = draw_sample(examples, params["sampling"], params["subsample"], own, seed, clock)
        steps = [derivatives.before, differentiate, draw]

        # Trees that fit them.
        if sketching:
            seen, sketch = sketched(setup, own, trees, search, least_squares, sample, clock)
            steps.append(sketch)
        grower = Grower(backend, bins, shape, trees)
        steps.append(grower.grow(seen.values, seen.exponents, sample.codes, shelf, clock))

        # The best value for each leaf, where growing did not give it.
        if refitting:
            self._leaves, locate = locate_leaves(backend, shelf, bins)
            steps += [locate, refit_leaves(setup, self._leaves, sample, derivatives, own, line_search, clock)]
        if (refitting or search.symmetric) and shape.features["direction"].any():
            steps.append(keep_monotone(backend, shelf, shape.features, loss.outputs, clock))
        return steps

    def _update_scores(self) -> Steps:
        setup, shelf, scores = self.setup, self.journal.shelf, self.setup.train.examples.rows.scores
        steps = [each.add(shelf.forest, shelf.starts) for each in setup.others]
        if self._leaves is None:
            return setup.train.add(shelf.forest, shelf.starts), steps
        return setup.backend.map(add_leaves, scores.shape[::-1], self._leaves, scores), steps
