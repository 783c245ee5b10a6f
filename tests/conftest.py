import os

import numpy as np
import pytest

pytest_plugins = ["helpers.data_fixtures", "helpers.plugin_fixtures"]


def pytest_configure():
    """Make deprecation warnings errors in the subprocesses that tests start, as pyproject.toml does here."""
    categories = ("DeprecationWarning", "PendingDeprecationWarning", "FutureWarning")
    os.environ["PYTHONWARNINGS"] = ",".join(f"error::{category}" for category in categories)


@pytest.fixture(autouse=True)
def seed_global_generator():
    """Seed NumPy's global generator, which an estimator without `random_state` uses."""
    np.random.seed(0)  # noqa: NPY002


@pytest.fixture(autouse=True)
def use_empty_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
