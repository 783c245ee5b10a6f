"""A real Dask scheduler and two worker processes, on the loopback address."""

import os
from collections import Counter
from pathlib import Path

import pytest
from helpers.studies import (
    list_spy_pids,
    make_blobs,
    make_study,
    run_command,
    run_expecting_error,
    start_dask_client,
    wait_until,
    write_spy_plugin,
    write_study,
)

import rbfkit


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with start_dask_client(tmp_path_factory.mktemp("dask"), workers=2, threads=1) as client:
        yield client


def test_cluster_matches_local_result_and_receives_plugins_and_data_once(client):
    # No worker finishes a task until both have begun one.
    spy = write_spy_plugin("""
        wait_until(lambda: len(ran()) >= 2)
        for name in ("data.csv", "spy.py"):
            if (HERE / name).exists() and first_to(f"hide {name}"):
                (HERE / name).rename(HERE / f"{name}.hidden")
    """)
    address = client.scheduler.address
    write_study(make_blobs(900), validation={"outer": 6, "inner": 2}, **spy)
    run_command("optimize", "study.yaml", "--out", "there", "--scheduler", address)
    assert len(list_spy_pids() - {os.getpid()}) == 2

    def get_task_keys(dask_worker):
        computed = [event for event in dask_worker.state.stimulus_log if "Compute" in type(event).__name__]
        transfers = [list(log["keys"]) for log in dask_worker.transfer_incoming_log]
        return [event.key for event in computed], transfers

    for computed, transfers in client.run(get_task_keys).values():
        key_counts = Counter([*computed, *(key for transfer in transfers for key in transfer)])
        assert [count for key, count in key_counts.items() if "plan" in key] == [1]

    for hidden_path in Path().glob("*.hidden"):
        hidden_path.rename(hidden_path.stem)
    run_command("optimize", "study.yaml", "--out", "here")
    for name in ("predictions.csv", "model.rbf"):
        assert Path("here", name).read_bytes() == Path("there", name).read_bytes()


def test_cluster_compare_matches_local_result(client):
    blocks = make_study(compare={"basis": ["gaussian", "laplacian"]})
    remote_result = rbfkit.compare(blocks, make_blobs(), scheduler=client.scheduler.address)
    assert remote_result.summary.cells == rbfkit.compare(blocks, make_blobs(), jobs=1).summary.cells


def test_cluster_regression_matches_local_predictions_and_intervals(client):
    frame = make_blobs().assign(y=lambda f: f["x0"] * f["x1"])
    remote_result = rbfkit.optimize(make_study(), frame, scheduler=client.scheduler.address)
    assert list(remote_result.predictions)[3:] == ["predicted", "low", "high", "true"]
    assert remote_result.predictions.equals(rbfkit.optimize(make_study(), frame, jobs=1).predictions)


def test_component_error_on_worker_is_reported(client):
    spy = write_spy_plugin("        raise KeyError('no luck')")
    assert "no luck" in run_expecting_error(
        "optimize", write_study(**spy), "--scheduler", client.scheduler.address
    )


def test_killed_worker_does_not_change_predictions(client):
    spy = write_spy_plugin("""
        if os.getpid() != TESTER and list(HERE.glob("there/checkpoints/*.zip")) and first_to("die"):
            os.kill(os.getpid(), signal.SIGKILL)
    """)
    write_study(validation={"outer": 12, "inner": 2}, **spy)
    run_command("optimize", "study.yaml", "--out", "there", "--scheduler", client.scheduler.address)
    assert Path("die").exists()
    run_command("optimize", "study.yaml", "--out", "here")
    assert Path("here/predictions.csv").read_bytes() == Path("there/predictions.csv").read_bytes()
    wait_until(lambda: len(client.nthreads()) == 2)


def test_invalid_scheduler_address_is_rejected():
    assert "Check the address" in run_expecting_error("optimize", write_study(), "--scheduler", "nonsense://")
