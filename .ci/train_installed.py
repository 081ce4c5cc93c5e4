"""Train a tiny model with an installed gpuboost, and fail if it does not learn."""

import sys
from pathlib import Path

import numpy as np

import gpuboost

location = Path(gpuboost.__file__).resolve().parent
assert location.is_relative_to(Path(sys.prefix).resolve()), f"imported from {location}, not the environment"

features = np.random.default_rng(0).standard_normal((500, 4), np.float32)
labels = features[:, 0] + features[:, 1] > 0
model = gpuboost.GPUBoostClassifier(n_estimators=20, learning_rate=0.3, max_depth=3).fit(features, labels)
accuracy = np.mean(model.predict(features) == labels)
assert accuracy > 0.9, f"the training accuracy is only {accuracy}"
print(f"trained on {model.device_} to an accuracy of {accuracy:.3f}")
