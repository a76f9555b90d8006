"""Optuna chooses the trials here, and an executor runs them. Usage: search.py [PYTHON_ENV]"""

import sys
from concurrent.futures import FIRST_COMPLETED, wait

import optuna

from submarine_py import Client

TRIALS, WORKERS = 16, 2


def accuracy(c: float, gamma: float) -> float:
    from sklearn.datasets import load_digits
    from sklearn.model_selection import cross_val_score
    from sklearn.svm import SVC

    return float(cross_val_score(SVC(C=c, gamma=gamma), *load_digits(return_X_y=True), cv=3).mean())


study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=1))
python_env = sys.argv[1] if len(sys.argv) > 1 else None
with Client().executor(WORKERS, resources="memory=1G", python_env=python_env) as executor:
    running = {}
    while running or len(study.trials) < TRIALS:
        while len(running) < WORKERS and len(study.trials) < TRIALS:
            trial = study.ask()
            c, gamma = trial.suggest_float("c", 0.1, 100, log=True), trial.suggest_float("gamma", 1e-5, 0.1, log=True)
            running[executor.submit(accuracy, c, gamma)] = trial
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            study.tell(running.pop(future), future.result())
print(f"best of {len(study.trials)}: accuracy {study.best_value:.4f} with {study.best_params}")
