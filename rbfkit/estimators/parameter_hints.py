"""Error messages for nested settings that are passed as estimator keywords, as in scikit-learn."""

from collections.abc import Callable, Collection, Mapping
from functools import wraps
from inspect import signature
from typing import Any

from rbfkit.errors import RbfkitError
from rbfkit.search.spec import SearchSpec
from rbfkit.training.spec import NetworkSpec

ALIASES = {"scoring": "metric", "n_iter": "trials", "n_trials": "trials", "param_grid": "network"}


class KeywordError(RbfkitError, TypeError):
    """A nested setting was passed as a parameter of an estimator."""


def check_keywords(class_name: str, parameters: Collection[str], keywords: Mapping[str, Any]) -> None:
    """Raise KeywordError, with an example, for a keyword that is a setting but not in `parameters`."""
    cv_class_name = class_name.removesuffix("CV") + "CV"
    for key, value in keywords.items():
        if key in parameters:
            continue
        name, value_repr = ALIASES.get(key, key), repr(value)[:60]
        if name in NetworkSpec.model_fields:
            parameter = "spec" if "spec" in parameters else "network"
            example = f'{class_name}({parameter}={{"{name}": {value_repr}}})'
        elif name in SearchSpec.model_fields:
            example = f'{cv_class_name}(search={{"{name}": {value_repr}}})'
        elif name == "network":
            example = f'{cv_class_name}(network={{"hidden_nodes": {{"choose": [10, 20]}}}})'
        else:
            continue
        raise KeywordError(f"{class_name} has no parameter {key!r}. Write {example}.")


def with_keyword_hints[**P, R](init: Callable[P, R]) -> Callable[P, R]:
    """Decorate an estimator's `__init__` to call `check_keywords` first."""
    parameters = signature(init).parameters

    @wraps(init)
    def call_checked(*arguments: P.args, **keywords: P.kwargs) -> R:
        check_keywords(type(arguments[0]).__name__, parameters, keywords)
        return init(*arguments, **keywords)

    return call_checked
