"""The alternatives to rbfkit. Each baseline is fitted on encoded training rows, on one thread."""

import numpy as np
import optuna
from datasets import make_splitter
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.cluster import KMeans
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import cross_val_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC

TRIALS = 30


def make_encoder():
    return make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), make_column_selector(dtype_include="number")),
        (
            OneHotEncoder(handle_unknown="ignore", sparse_output=False),
            make_column_selector(dtype_exclude="number"),
        ),
    )


def tune_model(build_model, X, y):
    """The best of `build_model(trial)` over a TPE search with three inner folds, refitted on all rows."""

    def compute_agreement(model, X, y):  # accuracy, or one minus the Hamming loss
        return np.mean(model.predict(X) == y)

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=0))
    study.optimize(
        lambda trial: cross_val_score(
            build_model(trial), X, y, cv=make_splitter(y, 3), scoring=compute_agreement
        ).mean(),
        TRIALS,
    )
    return build_model(optuna.trial.FixedTrial(study.best_params)).fit(X, y)


def fit_svc(X, y):
    def build_model(trial):
        model = SVC(
            C=trial.suggest_float("C", 0.01, 1000, log=True),
            gamma=trial.suggest_float("gamma", 0.01, 30, log=True) / X.shape[1],
        )
        return model if y.ndim == 1 else OneVsRestClassifier(model)

    return tune_model(build_model, X, y)


def fit_forest(X, y):
    return RandomForestClassifier(300, random_state=0).fit(X, y)


def fit_boosting(X, y):
    return HistGradientBoostingClassifier(random_state=0).fit(X, y)


class GaussianLayer(TransformerMixin, BaseEstimator):
    def __init__(self, centers, sigma):
        self.centers = centers
        self.sigma = sigma

    def fit(self, X, y=None):
        self.centers_ = KMeans(min(self.centers, len(X)), n_init=1, random_state=0).fit(X).cluster_centers_
        return self

    def transform(self, X):
        return rbf_kernel(X, self.centers_, gamma=1 / (2 * self.sigma**2))


def fit_hand_wired(X, y):
    """The RBF network that people assemble from Optuna and scikit-learn."""

    def build_model(trial):
        feature_count = trial.suggest_int("features", max(1, X.shape[1] // 2), X.shape[1])
        layer = GaussianLayer(
            trial.suggest_int("centers", 4, 256, log=True),
            trial.suggest_float("sigma", 0.2, 5, log=True) * np.sqrt(feature_count),
        )
        ridge = RidgeClassifier(trial.suggest_float("alpha", 1e-6, 10, log=True))
        return make_pipeline(SelectKBest(k=feature_count), layer, ridge)

    return tune_model(build_model, X, y)
