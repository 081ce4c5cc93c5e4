"""An estimator's explanations."""

from gpuboost.estimators.fitted import Fitted


class Explaining(Fitted):
    pass
