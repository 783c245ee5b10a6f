"""Studies shared by the report tests. Each fixture returns `(result, page)`."""

import numpy as np
import pandas as pd
import pytest
from helpers.reports import FAMILIES, UNSAFE_NAMES, make_signal_table, run_report_study

import rbfkit


@pytest.fixture(scope="session")
def unsafe_names_study(tmp_path_factory):
    frame = make_signal_table(UNSAFE_NAMES).rename(
        columns={"signal": UNSAFE_NAMES[0], "noise": UNSAFE_NAMES[4], "static": UNSAFE_NAMES[2]}
    )
    frame[UNSAFE_NAMES[1]] = 1.0
    frame["part"] = np.repeat(UNSAFE_NAMES[:3], 40)
    directory = tmp_path_factory.mktemp("unsafe_names")
    validation = {"fold_column": "part"}
    return run_report_study(directory, frame, network=FAMILIES, search={"trials": 5}, validation=validation)


@pytest.fixture(scope="session")
def unsafe_names_comparison(tmp_path_factory):
    bases_by_name = dict(
        zip(UNSAFE_NAMES, ["gaussian", "laplacian", "multiquadric", "thin_plate", "gaussian"], strict=True)
    )
    compare = {"basis": bases_by_name, "hidden_nodes": [2, 6]}
    return run_report_study(
        tmp_path_factory.mktemp("compared"), make_signal_table(), rbfkit.compare, compare=compare
    )


@pytest.fixture(scope="session")
def many_labels_study(tmp_path_factory):
    frame = make_signal_table().drop(columns="class")
    is_positive = np.random.default_rng(0).random((len(frame), 374)) < np.linspace(0.6, 0, 374)
    labels = pd.DataFrame(is_positive.astype(int)).add_prefix("label ")
    frame = pd.concat([frame, labels], axis=1)
    return run_report_study(tmp_path_factory.mktemp("labels"), frame, data={"target": list(labels)})
