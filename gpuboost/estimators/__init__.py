"""The scikit-learn estimators. They check and convert arguments, and hold no algorithm."""
