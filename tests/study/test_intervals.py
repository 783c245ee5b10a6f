"""The confidence interval of a score on a holdout set."""

import pandas as pd
import pytest
from helpers.studies import FIXED_NETWORK, make_blobs

import rbfkit


def test_duplicate_rows_within_group_do_not_narrow_interval(tmp_path):
    def compute_interval_width(repeat_count):
        test = make_blobs(rows=30, gap=1, seed=1).assign(patient=range(100, 130))
        pd.concat([test] * repeat_count).to_csv(tmp_path / "test.csv", index=False)
        data = {"path": tmp_path / "train.csv", "test": tmp_path / "test.csv", "target": "y"}
        study = {
            "data": data | {"groups": "patient"},
            "network": FIXED_NETWORK,
            "search": {"metric": "brier"},
        }
        score = rbfkit.optimize(study, jobs=1).score
        return score.high - score.low

    make_blobs(gap=1).assign(patient=range(60)).to_csv(tmp_path / "train.csv", index=False)
    assert compute_interval_width(20) == pytest.approx(compute_interval_width(1))
