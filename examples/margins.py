"""The margin experiment of Schapire, Freund, Bartlett and Lee (1998).

AdaBoost's training error reaches 0 within a few rounds, yet its test error goes on falling, because
the training rows' margins go on growing.

    python examples/margins.py [LETTER.parquet] [--rounds 1000] [--out margins.png]

The letter table has the 20,000 rows of UCI's Letter Recognition in their original order, with the
letter in a column named "target". Without it, scikit-learn's digits stand in.
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.datasets import load_digits

from gpuboost import AdaBoostClassifier

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("letter", nargs="?")
parser.add_argument("--rounds", type=int, default=1000)
parser.add_argument("--out", default="margins.png")
options = parser.parse_args()

table = pd.read_parquet(options.letter) if options.letter else load_digits(as_frame=True).frame
X, y, cut = table.drop(columns="target"), table["target"].to_numpy(), len(table) * 4 // 5
model = AdaBoostClassifier(n_estimators=options.rounds, max_depth=20, min_child_samples=2)
model.fit(X[:cut], y[:cut], eval_set=[(X[:cut], y[:cut]), (X[cut:], y[cut:])])
training, test = (100 * np.array(result["error"]) for result in model.evals_result_.values())

figure, (errors, distributions) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
rounds = np.arange(1, model.n_estimators_ + 1)
errors.semilogx(rounds, test, label="test")
errors.semilogx(rounds, training, label="training")
errors.set(xlabel="round", ylabel="error, %")
print("round  training error  test error  least margin  margins <= 0.5")
for count, margins in enumerate(model.staged_margins(X[:cut], y[:cut]), start=1):
    if count in (5, 100, 1000, model.n_estimators_):
        figures = training[count - 1], test[count - 1], margins.min(), 100 * np.mean(margins <= 0.5)
        print("{:5} {:14.2f}% {:10.2f}% {:13.2f} {:14.1f}%".format(count, *figures))
        distributions.ecdf(margins, label=f"{count} rounds")
distributions.set(xlabel="margin", ylabel="share of training rows", xlim=(-1, 1))
errors.legend()
distributions.legend(loc="upper left")
figure.savefig(options.out, dpi=120)
