"""Every built-in component passes the contract checks, and each check detects a violation of its rule."""

import threading
from typing import Annotated

import numpy as np
import pytest
from pydantic import Field, model_validator
from scipy import sparse

import rbfkit
from rbfkit import Search
from rbfkit.registry.registry import load_builtin_registry
from rbfkit.testing import check_component
from rbfkit.testing.call_checks import ContractError

GLOBAL_STATE = {}


@pytest.mark.parametrize("entry", load_builtin_registry().entries, ids=lambda entry: entry.component.name)
def test_builtin_components_pass(entry):
    check_component(entry.component)


class ValidBasis(rbfkit.Basis):
    def __call__(self, r2):
        return 1 / (1 + r2)


class ValidClusterer(rbfkit.Clusterer):
    def fit(self, X, Y, n_nodes, rng):
        return {"centers": X[rng.permutation(X.shape[0])[:n_nodes]]}


class ValidReducer(rbfkit.Reducer):
    def fit(self, X, Y, rng):
        return {"mean": X.mean(axis=0)}

    def transform(self, X, fitted):
        return (X - fitted["mean"])[:, : self.n_features]


class ValidSelector(rbfkit.Selector):
    def fit(self, X, Y, rng):
        return {"order": np.argsort(-X.var(axis=0))}


def make_subclass(base, setting=None, **members):
    """Return a subclass of `base` with `members`; `setting` is the (type, default) of a field `level`."""
    namespace = {"__module__": __name__, "__doc__": "For a test.", "name": "under_test", **members}
    if setting:
        namespace |= {"__annotations__": {"level": setting[0]}, "level": setting[1]}
    return type(base)("UnderTest", (base,), namespace)


@pytest.mark.parametrize("base", [ValidBasis, ValidClusterer, ValidReducer, ValidSelector, rbfkit.Compet])
def test_valid_components_pass(base):
    check_component(make_subclass(base))


def fit_with_global_state(self, X, *_):
    GLOBAL_STATE["mean"] = X.mean(axis=0)
    return {"sharpness": 1.0}


def make_basis_case(call, **members):
    return ValidBasis, {"__call__": call, **members}


def make_clusterer_case(compute_centers, **members):
    return ValidClusterer, {
        "fit": lambda self, X, Y, n, rng: {"centers": compute_centers(X, Y, n)},
        **members,
    }


def make_activation_case(**members):
    return rbfkit.Compet, members


def scale_if_sparse(X):
    return X.toarray() * 2 if sparse.issparse(X) else X


# Expected message pattern -> (base class, members that violate the contract).
VIOLATIONS = {
    "has no docstring": (ValidBasis, {"__doc__": None}),
    "lacks a name": (ValidBasis, {"name": None}),
    "a name of its own": (ValidBasis, {"name": "gaussian"}),
    "lacks transform": (rbfkit.Reducer, {"fit": fit_with_global_state}),
    "lacks `task": make_activation_case(task="both"),
    "Give the setting a default": (ValidBasis, {"setting": (float, ...)}),
    "declared range is invalid": (ValidBasis, {"setting": (Annotated[float, Field(gt=0), Search(0, 1)], 1)}),
    "`Search` of `level` is invalid": (
        ValidBasis,
        {"setting": (Annotated[float, Search(0, 1, log=True)], 1)},
    ),
    "do not round-trip": (ValidBasis, {"setting": (object, np.exp)}),
    r"level=90.*NaN or infinity": (
        ValidClusterer,
        {
            "setting": (Annotated[int, Search(1, 90)], 1),
            "fit": lambda self, X, *_: {"centers": X[:1] + (np.nan if self.level > 80 else 0)},
        },
    ),
    r"shape \(6,\), not \(6, 4\)": make_basis_case(lambda self, r2: r2[:, 0]),
    "on a center.*RuntimeWarning: divide by zero": make_basis_case(lambda self, r2: np.exp(-1 / r2)),
    "float32.*Warning: overflow": make_basis_case(lambda self, r2: 1 / (1 + np.minimum(r2, 1e9) ** 5)),
    "far from every center.*overflow": make_basis_case(lambda self, r2: 1 / (1 + r2**2)),
    "`__call__` wrote to an argument": make_basis_case(lambda self, r2: np.sqrt(r2, out=r2)),
    "`__call__` for a row depends": make_basis_case(lambda self, r2: r2 / (1 + r2.mean(axis=0))),
    "depends on the other nodes": make_basis_case(lambda self, r2: r2 / (1 + r2.sum(axis=1, keepdims=True))),
    "`slope` gives": (ValidBasis, {"slope": lambda self, r2, value: -2 * np.sqrt(r2) * value**2}),
    "Remove 'manhattan' from `definite`": (rbfkit.Gaussian, {"definite": ("euclidean", "manhattan")}),
    "Remove 'euclidean' from `definite`": make_basis_case(
        lambda self, r2: np.maximum(1 - r2, 0), definite=("euclidean",)
    ),
    "`definite` must be a tuple": (ValidBasis, {"definite": "euclidean"}),
    "must return a dict": (ValidClusterer, {"fit": lambda self, X, *_: X}),
    "expected `centers`": (ValidClusterer, {"fit": lambda self, X, *_: {"centres": X}}),
    "`centers` of shape": make_clusterer_case(lambda X, Y, n: X[:n, :1]),
    "`deviations` are not positive": (
        ValidClusterer,
        {"fit": lambda self, X, *_: {"centers": X[:1], "deviations": X.std(axis=0)[None]}},
    ),
    "only from the `rng`": make_clusterer_case(lambda X, Y, n: np.random.default_rng().permutation(X)[:n]),
    "`fit` wrote to an argument": make_clusterer_case(lambda X, Y, n: X.sort(axis=0) or X[:n]),
    "multi-label.*raised": make_clusterer_case(
        lambda X, Y, n: X[:n] * np.nonzero(Y)[1].reshape(len(X), 1)[:n]
    ),
    "a class of no rows.*NaN": make_clusterer_case(
        lambda X, Y, n: np.array([X[y].mean(axis=0) for y in Y.T]) if Y.any(axis=1).all() else X
    ),
    "`sparse = True` accepts.*raised": make_clusterer_case(lambda X, Y, n: X[: len(X)], sparse=True),
    "results differ": make_clusterer_case(lambda X, Y, n: scale_if_sparse(X)[:n], sparse=True),
    "sparse and dense": (
        ValidReducer,
        {"sparse": True, "transform": lambda self, X, _: scale_if_sparse(X)[:, :1]},
    ),
    "`transform` for a row depends": (ValidReducer, {"transform": lambda self, X, _: X - X.mean()}),
    "Keep at most `n_features`": (ValidReducer, {"transform": lambda self, X, _: X}),
    "`transform` changed after": (
        ValidReducer,
        {"fit": fit_with_global_state, "transform": lambda self, X, _: X - GLOBAL_STATE["mean"]},
    ),
    "not a NumPy array of numbers": (ValidReducer, {"fit": lambda self, *_: {"model": object()}}),
    "distinct indices": (ValidSelector, {"fit": lambda self, X, *_: {"order": X.var(axis=0)}}),
    "`directions` of shape": (rbfkit.Projection, {"fit": lambda self, X, *_: {"directions": X[:2]}}),
    r"`shared\(\)` returned": (
        ValidSelector,
        {"fit": lambda self, X, *_: {"order": np.roll(np.arange(X.shape[1]), self.n_features or 0)}},
    ),
    "`shared` must return": (ValidReducer, {"shared": lambda self: None}),
    "strictly between 0 and 1": make_activation_case(
        probabilities=lambda self, outputs, _: np.clip(outputs, 0, 1)
    ),
    "do not sum to 1": make_activation_case(
        probabilities=lambda self, outputs, _: np.full(outputs.shape, 0.9)
    ),
    "exactly one class": make_activation_case(
        decide=lambda self, outputs, _: outputs == outputs.max(axis=1, keepdims=True)
    ),
    "Return booleans": make_activation_case(
        decide=lambda self, outputs, _: np.eye(outputs.shape[1])[outputs.argmax(axis=1)]
    ),
    "`decide` for a row depends": (
        rbfkit.Hardlims,
        {"decide": lambda self, outputs, _: outputs > outputs.mean(axis=0)},
    ),
    "results changed after": (
        rbfkit.Hardlims,
        {"fit": fit_with_global_state, "decide": lambda self, outputs, _: outputs > GLOBAL_STATE["mean"]},
    ),
    "near ±1e6.*overflow": (
        rbfkit.Hardlims,
        {"probabilities": lambda self, outputs, _: 1 / (1 + np.exp(-outputs))},
    ),
    "saved model predicts differently": (
        ValidReducer,
        {
            "fit": lambda self, *_: {"factor": GLOBAL_STATE.setdefault("factor", np.ones(1))},
            # The identity test passes only for the array that `fit` returned, not for a copy.
            "transform": lambda self, X, fitted: (
                X[:, :1] * (1 if fitted["factor"] is GLOBAL_STATE["factor"] else 2)
            ),
        },
    ),
    "sent to a worker": make_basis_case(lambda self, r2, lock=threading.Lock(): r2 / (1 + r2)),  # noqa: B008
}


@pytest.mark.parametrize("message", VIOLATIONS)
def test_violation_raises_descriptive_contract_error(message):
    base, members = VIOLATIONS[message]
    with pytest.raises(ContractError, match=message) as error:
        check_component(make_subclass(base, **members))
    assert "UnderTest" in str(error.value)


def test_instance_supplies_required_parameters():
    check_component(make_subclass(ValidBasis, (float, ...))(level=2))


def test_cross_field_validator_is_not_violation():
    def validate_combination(self):
        if self.level and self.per_class:
            raise ValueError("not both")
        return self

    check_component(
        make_subclass(ValidClusterer, (bool, False), rule=model_validator(mode="after")(validate_combination))
    )


def test_non_component_class_is_rejected():
    with pytest.raises(ContractError, match="must subclass"):
        check_component(dict)
