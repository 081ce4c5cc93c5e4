"""Tunes with Optuna, which stops a poor trial early through a callback.

python examples/optuna_pruning.py [TRIALS]
"""

import sys

import optuna
from sklearn.datasets import make_classification

from gpuboost import Dataset, GPUBoostClassifier

X, y = make_classification(6000, 20, n_informative=8, flip_y=0.05, random_state=0)
training = Dataset(X[:4000], y[:4000])  # binned once, for every trial
validation = Dataset(X[4000:], y[4000:], reference=training)


def objective(trial):
    def prune(round_, metrics):
        trial.report(metrics["validation_0"]["log_loss"], round_)
        if trial.should_prune():
            raise optuna.TrialPruned

    model = GPUBoostClassifier(
        n_estimators=200,
        early_stopping_rounds=20,
        learning_rate=trial.suggest_float("learning_rate", 0.01, 0.5, log=True),
        max_depth=trial.suggest_int("max_depth", 2, 8),
        callbacks=[prune],
    )
    return model.fit(training, eval_set=[validation]).best_score_


optuna.logging.set_verbosity(optuna.logging.WARNING)
study = optuna.create_study(
    sampler=optuna.samplers.TPESampler(seed=0), pruner=optuna.pruners.MedianPruner(n_warmup_steps=20)
)
study.optimize(objective, n_trials=int(sys.argv[1]) if len(sys.argv) > 1 else 20)
pruned = study.get_trials(states=[optuna.trial.TrialState.PRUNED])
print(f"best log loss {study.best_value:.4f} with {study.best_params}; {len(pruned)} trials pruned")
