"""Models in Hugging Face's cache, whose files are links, and links that lead anywhere else."""

import json
import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from safetensors.numpy import save

import ingot
import small_models
from ingot import nn

pytestmark = pytest.mark.usefixtures("in_tmp_path")

WEIGHTS = np.float32([1, 2])
REPOSITORY = "hub/models--acme--net"
OWN_BLOB = f"{REPOSITORY}/blobs/2b"
SHARED_BLOB = "hub/blobs/7f/7f00"
MARKER = "hub/blobs/.huggingface-shared-blobs"


def write(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(content)


def link(path, target):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).symlink_to(os.path.relpath(target, Path(path).parent))


def snapshot(stored, content, folder=f"{REPOSITORY}/snapshots/3c/onnx"):
    """A folder with a model and an index of weights, whose file "data" leads to `stored`."""
    model = small_models.parse("g (float[2] x) => (float[2] y) { y = Add(x, w) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(WEIGHTS, "w"))
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], "data")
    model.graph.initializer[0].ClearField("raw_data")
    write(f"{REPOSITORY}/blobs/1a", model.SerializeToString())
    write(MARKER, b"1\n")
    write(stored, content)
    if stored != OWN_BLOB:
        link(OWN_BLOB, stored)
    link(f"{folder}/model.onnx", f"{REPOSITORY}/blobs/1a")
    link(f"{folder}/data", OWN_BLOB)
    Path(folder, "model.safetensors.index.json").write_text(
        json.dumps({"weight_map": {"w": "data"}})
    )
    return Path(folder)


@pytest.mark.parametrize("stored", [OWN_BLOB, SHARED_BLOB])
@pytest.mark.parametrize("subfolder", ["", "onnx"])
def test_external_data(ingot_cli, stored, subfolder):
    folder = snapshot(stored, WEIGHTS.tobytes(), f"{REPOSITORY}/snapshots/3c/{subfolder}")
    model = folder / "model.onnx"
    assert ingot.compile(model)["main"](WEIGHTS).tolist() == [2, 4]
    ingot_cli("verify", "model.onnx", "--fill-mode=ones", cwd=folder)
    ingot_cli("run", model, "--fill-mode=ones", "--expected-output=2xf32=2 3")
    # The compile cache has the model by now, and must see that its data has changed.
    write(stored, (10 * WEIGHTS).tobytes())
    assert ingot.InferenceSession(model).run(None, {"x": WEIGHTS})[0].tolist() == [11, 22]


@pytest.mark.parametrize("stored", [OWN_BLOB, SHARED_BLOB])
def test_shards(stored):
    assert nn.WeightStore(snapshot(stored, save({"w": WEIGHTS}))).tensor("w").tolist() == [1, 2]


@pytest.mark.parametrize(
    "stored",
    [
        "token",
        "hub/token",
        f"{REPOSITORY}/refs/main",
        f"{SHARED_BLOB}.refs",
        "hub/blobs/7f00",
        "hub/models--other--net/blobs/2b",
        "other/blobs/7f/7f00",
    ],
)
def test_a_link_to_any_other_file_is_refused(ingot_cli, stored):
    folder = snapshot(stored, save({"w": WEIGHTS}))
    for load in ingot.compile, ingot.InferenceSession:
        with pytest.raises(ingot.UserError, match="is a link to"):
            load(folder / "model.onnx")
    with pytest.raises(ingot.UserError, match="is a link to"):
        nn.WeightStore(folder)
    error = ingot_cli("verify", folder / "model.onnx", "--fill-mode=ones", status=2).stderr
    assert "is a link to" in error


@pytest.mark.parametrize("folder", ["hub/net/snapshots/3c", f"{REPOSITORY}/other/3c", "hub/net"])
def test_only_a_snapshot_reaches_the_blobs(folder):
    with pytest.raises(ingot.UserError, match="is a link to"):
        ingot.compile(snapshot(SHARED_BLOB, WEIGHTS.tobytes(), folder) / "model.onnx")


def test_a_folder_of_blobs_that_the_hub_did_not_make_is_out_of_reach():
    folder = snapshot(SHARED_BLOB, WEIGHTS.tobytes())
    Path(MARKER).unlink()
    with pytest.raises(ingot.UserError, match="is a link to"):
        ingot.compile(folder / "model.onnx")
