"""Cores in excess of the outer folds run inner folds concurrently, with identical results."""

import threading
from collections import Counter

import pytest
from helpers.studies import build_plan, make_blobs

from rbfkit.numerics.threads import map_in_threads
from rbfkit.study.fold_evaluation import FoldResult, run_job
from rbfkit.study.jobs import FoldJob, allocate_threads
from rbfkit.training import pipeline


@pytest.mark.parametrize(("core_count", "expected"), [(2, [1] * 6), (6, [1] * 6), (16, [3, 3, 3, 3, 2, 2])])
def test_spare_cores_are_distributed_across_jobs(core_count, expected):
    jobs = [FoldJob(0, fold_index, ()) for fold_index in range(6)]
    assert [job.thread_count for job in allocate_threads(jobs, core_count)] == expected


@pytest.mark.parametrize(("thread_count", "first_batch_size"), [(1, 1), (2, 1), (3, 3), (8, 3)])
def test_map_in_threads_starts_only_first_batch_before_first_result(thread_count, first_batch_size):
    started = []
    next(map_in_threads(started.append, range(3), thread_count))
    assert sorted(started) == list(range(first_batch_size))
    assert list(map_in_threads(str, range(3), thread_count)) == ["0", "1", "2"]


def test_concurrent_inner_folds_match_serial_result(monkeypatch):
    plan = build_plan(make_blobs(900, gap=1), validation={"inner": 3}, search={"trials": 6, "average": 2})
    serial = FoldResult.from_bytes(run_job([plan], FoldJob(0, 0, tuple(plan.method_keys)), lambda _: None))
    barrier = threading.Barrier(3, timeout=30)
    fit_counts = Counter()
    fit_network = pipeline._fit_network

    def fit_after_barrier(spec, context, *args):
        if context.test and fit_counts[context] == 0:
            barrier.wait()  # times out unless all three folds are running
        fit_counts[context] += 1
        return fit_network(spec, context, *args)

    monkeypatch.setattr(pipeline, "_fit_network", fit_after_barrier)
    parallel = FoldResult.from_bytes(
        run_job([plan], FoldJob(0, 0, tuple(plan.method_keys), 3), lambda _: None)
    )
    assert len(fit_counts) == 4
    assert parallel.arrays["probabilities"].tobytes() == serial.arrays["probabilities"].tobytes()
    states = [
        [(trial["state"], trial["value"]) for trial in result.configurations[0].trials]
        for result in (serial, parallel)
    ]
    assert states[0] == states[1]
