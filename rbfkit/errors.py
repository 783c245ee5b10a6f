"""The exceptions and warnings that rbfkit raises for invalid or suspicious input."""

import difflib
import warnings
from collections.abc import Iterable


class RbfkitError(ValueError):
    """Raised for invalid settings, data or files.

    The message states the location, the cause and a hint. It is a subclass of `ValueError`.

    Examples
    --------
    >>> import rbfkit
    >>> try:
    ...     rbfkit.NetworkSpec(widht=2)
    ... except rbfkit.RbfkitError as error:
    ...     print(error)
    widht: there is no such setting. Did you mean 'width'?
    """


class SettingError(RbfkitError):
    """One setting is invalid. `path` is the sequence of keys and list indices that leads to it."""

    def __init__(self, message: str, path: tuple[str | int, ...] = ()) -> None:
        super().__init__(message, path)
        self.message, self.path = message, path

    def __str__(self) -> str:
        return f"{'.'.join(map(str, self.path))}: {self.message}" if self.path else self.message


class ConflictError(SettingError):
    """Settings are valid individually but incompatible with each other."""


class ColumnError(RbfkitError):
    """A table has no column `name`."""

    def __init__(self, message: str, name: str = "") -> None:
        super().__init__(message)
        self.name = name


class RbfkitWarning(UserWarning):
    """The category of warnings about data or results, such as outliers, drift or failed trials.

    Examples
    --------
    >>> import warnings
    >>> import rbfkit
    >>> regressor = rbfkit.RBFRegressor(random_state=0).fit([[x] for x in range(30)], range(30))
    >>> with warnings.catch_warnings(action="ignore", category=rbfkit.RbfkitWarning):
    ...     y_pred = regressor.predict([[1000]])  # far outside the training range
    """


def warn_user(*messages: str, stacklevel: int) -> None:
    """Emit an RbfkitWarning per message. `stacklevel` counts from the caller, as in `warnings.warn`."""
    for message in messages:
        warnings.warn(message, RbfkitWarning, stacklevel=stacklevel + 1)


def format_suggestion(value: object, choices: Iterable[object]) -> str:
    """Return a sentence that suggests the `choices` closest to `value`, or lists some if none is close."""
    names = {str(name).casefold(): str(name) for name in choices}
    if matches := difflib.get_close_matches(str(value).casefold()[:200], names, n=3):
        return f"Did you mean {' or '.join(repr(names[name]) for name in matches)}?"
    listed = ", ".join(list(names.values())[:20])
    return f"Choose from: {listed}{', ...' if len(names) > 20 else '.'}"
