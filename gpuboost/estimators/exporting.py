"""An estimator's exports."""

from gpuboost.estimators.fitted import Fitted


class Exporting(Fitted):
    pass
