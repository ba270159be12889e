"""The example that scores a data set with Ray Data."""

import contextlib
import os
import signal
import threading
import time

import numpy as np
import onnx
import pytest

import small_models

pytestmark = [pytest.mark.full, pytest.mark.usefixtures("in_tmp_path")]


def test_every_row_is_scored_though_a_worker_is_killed(monkeypatch, tmp_path):
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # It then stays on the loopback.
    import psutil
    import pyarrow as pa
    import pyarrow.parquet as pq
    import ray

    from examples.ray import score

    x = np.random.default_rng(0).integers(9, size=(400_000, 3)).astype(np.float32)
    os.mkdir("in")
    for i, ids in enumerate(np.split(np.arange(len(x)), 20)):
        pq.write_table(pa.table({"id": ids, "x": x[ids].tolist()}), f"in/{i}.parquet")
    onnx.save(small_models.dense(), "model.onnx")
    killed = []

    def kill_a_worker_midway():
        while not killed:
            time.sleep(0.2)
            for process in psutil.Process().children(recursive=True):
                # A worker's title tells what it is running.
                with contextlib.suppress(psutil.NoSuchProcess):
                    if "Scorer)).submit" in "".join(process.cmdline()):
                        process.send_signal(signal.SIGKILL)
                        return killed.append(process)
        return None

    ray.cloudpickle.register_pickle_by_value(score)
    with ray.init(num_cpus=4, include_dashboard=False, _node_ip_address="127.0.0.1"):
        threading.Thread(target=kill_a_worker_midway, daemon=True).start()
        score.score("model.onnx", str(tmp_path / "in"), str(tmp_path / "out"), workers=2)
    assert killed
    table = pq.read_table("out").sort_by("id")
    np.testing.assert_array_equal(table["id"], np.arange(len(x)))
    np.testing.assert_allclose(table["y"].to_pylist(), np.maximum(x @ small_models.WEIGHTS, 0))
