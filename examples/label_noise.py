"""What flipped labels do to the exponential loss and to log loss.

A wrong label's pull grows exponentially with the score under the first, and is bounded under the
second. So the exponential loss spends its rounds on the noise.

    python examples/label_noise.py [--rounds 400] [--out label_noise.png]
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_hastie_10_2

from gpuboost import GPUBoostClassifier

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("--rounds", type=int, default=400)
parser.add_argument("--out", default="label_noise.png")
options = parser.parse_args()

X, y = make_hastie_10_2(25_000, random_state=0)
draws, shares = np.random.default_rng(0).random(5000), [0, 0.02, 0.05, 0.1, 0.2]
figure, axes = plt.subplots(figsize=(6, 4), layout="constrained")
print("flipped    " + "".join(f"{share:7.0%}" for share in shares))
for objective in ("exponential", "log_loss"):
    model = GPUBoostClassifier(
        objective=objective, step="gradient", n_estimators=options.rounds, learning_rate=0.5, max_depth=1
    )
    errors = [
        1 - model.fit(X[:5000], np.where(draws < share, -y[:5000], y[:5000])).score(X[5000:], y[5000:])
        for share in shares
    ]
    print(f"{objective:11}" + "".join(f"{error:7.1%}" for error in errors))
    axes.plot(100 * np.array(shares), 100 * np.array(errors), marker="o", label=objective)
axes.set(xlabel="training labels flipped, %", ylabel="error on clean test labels, %")
axes.legend()
figure.savefig(options.out, dpi=120)
