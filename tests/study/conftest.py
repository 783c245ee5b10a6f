import warnings

import pytest

from rbfkit.errors import RbfkitWarning


@pytest.fixture(autouse=True)
def ignore_rbfkit_warnings():
    warnings.simplefilter("ignore", RbfkitWarning)  # these tests read warnings from the result
