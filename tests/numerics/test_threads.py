"""Process-wide state under threads: the warning filters and the number of threads."""

import os
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers.studies import FIXED_NETWORK, make_blobs, make_study
from sklearn.naive_bayes import GaussianNB

from rbfkit import optimize
from rbfkit.numerics import threads
from rbfkit.warning_filters import ignore_warnings

TIMEOUT_SECONDS = 60


def test_overlapping_studies_leave_warning_filters_unchanged():
    first_entered, second_entered, first_finished = (threading.Event() for _ in range(3))
    events = {"first": (first_entered, second_entered), "second": (second_entered, first_finished)}

    def wait_for_other_study(role):
        entered, resume = events[role]
        entered.set()
        assert resume.wait(TIMEOUT_SECONDS)

    def run_study(role):
        class BlockingBaseline(GaussianNB):
            def fit(self, X, y, sample_weight=None):
                with warnings.catch_warnings(action="ignore"):  # as libraries do
                    wait_for_other_study(role)
                return super().fit(X, y, sample_weight)

        settings = make_study(network=FIXED_NETWORK, validation={"outer": 2}, baselines=[BlockingBaseline()])
        optimize(settings, make_blobs(), jobs=1)

    expected = list(warnings.filters)
    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(run_study, "first")
        assert first_entered.wait(TIMEOUT_SECONDS)
        second = pool.submit(run_study, "second")
        first.result()
        first_finished.set()
        second.result()
    assert warnings.filters == expected


def test_ignore_warnings_applies_only_to_its_thread_category_and_message():
    with warnings.catch_warnings(record=True, action="always") as caught:
        with ignore_warnings(UserWarning, message="ignored"), ThreadPoolExecutor(1) as pool:
            warnings.warn("ignored", UserWarning, stacklevel=1)
            warnings.warn("other message", UserWarning, stacklevel=1)
            warnings.warn("ignored category", RuntimeWarning, stacklevel=1)
            pool.submit(warnings.warn, "ignored thread", UserWarning).result()
        warnings.warn("ignored block", UserWarning, stacklevel=1)
    expected = ["other message", "ignored category", "ignored thread", "ignored block"]
    assert [str(warning.message) for warning in caught] == expected


@pytest.mark.parametrize(("limit", "expected"), [("", 8), ("3", 3), ("0", 8)])
def test_accelerate_allows_all_cores_up_to_its_limit(monkeypatch, limit, expected):
    monkeypatch.setattr(threads, "_get_blas_libraries", list)  # threadpoolctl detects no BLAS library
    monkeypatch.setattr(os, "process_cpu_count", lambda: 8)
    monkeypatch.setenv("VECLIB_MAXIMUM_THREADS", limit)
    assert threads.get_thread_limit() == expected
    with threads.limit_blas_threads():
        assert threads.get_thread_limit() == 1
