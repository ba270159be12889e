"""examples/speech, and the Signal operators that it stands on, on emulated boards."""

import subprocess
import sys
import wave

import numpy as np
import pytest

import ingot
from checkout import ROOT
from firmware import BOARDS, flashed_project, run_on_board
from tflite_models import Micro, assert_same, encode
from tflite_signal import SIGNAL_CASES, strained

FRONT_END = "micro/audio/audio_preprocessor_int8.tflite"


@pytest.fixture
def build_example(tmp_path):
    def build(*words):
        command = [sys.executable, ROOT / "examples/speech/build.py", *words]
        return subprocess.run(
            [*command, "-o", tmp_path / "project"], capture_output=True, text=True, check=False
        )

    return build


def write_clip(path, samples, rate=16_000):
    with wave.open(str(path), "wb") as clip:
        clip.setparams((1, 2, rate, 0, "NONE", ""))
        clip.writeframes(np.int16(samples).tobytes())
    return path


def read_clip(path):
    with wave.open(str(path)) as clip:
        return np.frombuffer(clip.readframes(16_000), np.int16)


def their_features(front_end, samples):
    reference = Micro(front_end.read_bytes())
    frames = np.lib.stride_tricks.sliding_window_view(samples, 480)[::320]
    return np.concatenate([reference([x[None].copy()])[0] for x in frames])


def test_one_firmware_tells_yes_from_no(ingot_cli, build_example, test_data, tmp_path):
    clips = [test_data / f"micro/audio/{word}_1000ms.wav" for word in ("yes", "no")]
    clipped = np.clip(read_clip(clips[0]) * 40.0, -32768, 32767)
    clips.append(write_clip(tmp_path / "clipped.wav", clipped))
    classifier = test_data / "micro/models/micro_speech.tflite"
    built = build_example(test_data / FRONT_END, classifier, *clips, "--features")
    assert built.returncode == 0, built.stderr
    printed = ingot_cli("run", "--device", "micro", tmp_path / "project").stdout
    lines = [line.split() for line in printed.splitlines()]
    assert [line[0] for line in lines[:2]] == ["yes", "no"]
    for clip, line in zip(clips, lines, strict=True):
        expected = their_features(test_data / FRONT_END, read_clip(clip))
        np.testing.assert_array_equal(np.int8(line[1:]), expected)


def test_the_example_refuses_other_audio(build_example, tmp_path):
    (tmp_path / "empty.wav").touch()
    for clip, message in [
        (write_clip(tmp_path / "slow.wav", [0] * 8000, 8000), "16 bits at 16 kHz"),
        (write_clip(tmp_path / "long.wav", [0] * 16_001), "at most a second"),
        (tmp_path / "empty.wav", "as a WAV file: it ends too early"),
    ]:
        built = build_example("front_end.tflite", "classifier.tflite", clip)
        assert built.returncode == 1
        assert message in built.stderr
    assert not (tmp_path / "project").exists()


@pytest.mark.parametrize(
    "target", [x if x == "cortex-m4" else pytest.param(x, marks=pytest.mark.full) for x in BOARDS]
)
def test_signal_operators(ingot_cli, tmp_path, target):
    names = ["window", "auto-scale", "rfft-10", "irfft-18", "energy", "square-root", "log"]
    names += ["subtraction", "delay-none", "framer-unfilled", "stacker", "overlap-add"]
    (path := tmp_path / "model.tflite").write_bytes(encode(*(SIGNAL_CASES[x] for x in names)))
    module = ingot.compile(path).jit()
    project = flashed_project(ingot_cli, tmp_path, path, target)
    random = np.random.default_rng(0)
    inputs = {x.name: strained(random, x.dtype, x.shape) for x in module.inputs}
    assert_same(run_on_board(ingot_cli, project, inputs), module.run(inputs).values())
