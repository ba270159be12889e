"""TFLite Micro's Signal operators, beside its own kernels."""

import itertools

import numpy as np
import pytest

import ingot
import tflite_signal as signal
from platforms import in_process, under_node, under_qemu
from tflite_models import Micro, Op, T, assert_same, count_refusals, encode, flex
from tflite_signal import SIGNAL_CASES, shorts, strained


def run(module, *inputs):
    named = {x.name: y for x, y in zip(module.inputs, inputs, strict=True)}
    return list(module.run(named).values())


def check_calls(op, calls, **settings):
    model = encode(op)
    module, reference = ingot.compile(model, **settings).jit(), Micro(model)
    for inputs in calls:
        ours, theirs = run(module, *inputs), reference(inputs)
        # TFLite Micro leaves a result unwritten if it isn't valid.
        is_invalid = theirs[-1].dtype == bool and not theirs[-1]
        assert_same(ours[is_invalid:], theirs[is_invalid:], atol=1e-4)
    return module


def strained_calls(op, count):
    random = np.random.default_rng(0)
    given = [x for x in op.inputs if x.data is None]
    return [[strained(random, x.dtype, x.shape) for x in given] for _ in range(count)]


@pytest.mark.parametrize("name", SIGNAL_CASES)
def test_operator(name):
    check_calls(SIGNAL_CASES[name], strained_calls(SIGNAL_CASES[name], 100))


def test_the_peak_wraps_at_the_lowest_sample():
    rows = itertools.product([-32768, -20000, -300, -2, 0, 9, 5000], repeat=4)
    check_calls(signal.auto_scale(4), ([np.int16(x)] for x in rows))


def test_square_roots_next_to_squares_and_to_ties():
    random = np.random.default_rng(0)
    roots = random.integers(0, 2**32, 20_000, "uint64") >> random.integers(0, 32, 20_000, "uint64")
    powers = np.uint64(1) << np.arange(33, dtype="uint64")
    roots = np.concatenate([roots, powers - 1, powers, powers + 1])
    calls = ([roots * roots + x] for x in (0, 1, roots, roots + 1, 2 * roots, np.uint64(2**64 - 1)))
    check_calls(signal.square_root(len(roots), 0), calls)


def test_the_logarithm_of_every_fraction():
    x = np.arange(2**17, dtype="uint32")
    # At the first scale, the result shows the lowest bits of the logarithm.
    for scale in (2**16, 2**16 + 2**30, 1600):
        check_calls(signal.logarithm(len(x), 0, scale), [[x], [x << 15]])


def test_energies_outside_the_range_are_zero():
    model = encode(signal.energy(3, 12))
    x = strained(np.random.default_rng(0), "int16", 34)
    (ours,), (theirs,) = run(ingot.compile(model).jit(), x), Micro(model)([x])
    np.testing.assert_array_equal(ours, np.pad(theirs[3:12], (3, 5)))


def test_incomplete_frames_are_zero():
    framer = ingot.compile(encode(signal.framer((4,), 3, 2, prefill=False))).jit()
    frames, is_valid = run(framer, np.int16([1, 2, 3, 4]))
    assert (frames.tolist(), is_valid) == ([[0, 0, 0], [1, 2, 3]], False)
    stack, is_valid = run(ingot.compile(encode(signal.stacker())).jit(), np.int16([1, 2, 3]))
    assert (stack.any(), is_valid) == (False, False)


@pytest.mark.parametrize("name", ["subtraction", "framer-unfilled", "stacker", "overlap-add"])
def test_a_reset_starts_the_stream_anew(name):
    calls = strained_calls(SIGNAL_CASES[name], 3)
    module = ingot.compile(encode(SIGNAL_CASES[name])).jit()
    first = [y for x in calls for y in run(module, *x)]
    module.reset_state()
    assert_same([y for x in calls for y in run(module, *x)], first)


def test_each_operator_has_a_state_of_its_own():
    x, y, z = (shorts(4) for _ in range(3))
    delays = (Op("SignalDelay", [a], [b], flex(delay_length=3)) for a, b in [(x, y), (y, z)])
    model = encode(*delays)
    module = ingot.compile(model, input_shapes={"t0": ["samples"]}).jit()
    stream = np.arange(1, 21, dtype="int16")
    delayed = [run(module, part)[0] for part in np.split(stream, [1, 9, 9, 11])]
    np.testing.assert_array_equal(np.concatenate(delayed), np.pad(stream, (6, 0))[:20])


def test_the_count_of_frames_may_be_open():
    x = strained(np.random.default_rng(1), "int16", (5, 30))
    module = ingot.compile(encode(signal.rfft(shape=(1, 30))), input_shapes={"t0": ["n", 30]}).jit()
    assert_same(run(module, x), Micro(encode(signal.rfft(shape=(5, 30))))([x]))
    with pytest.raises(ingot.UserError, match="count of streams must be as declared"):
        ingot.compile(encode(signal.delay()), input_shapes={"t0": [3, 5]})


@pytest.mark.parametrize(
    ("op", "message"),
    [
        (signal.window(shift=32), "'shift' is 32, and must be a whole number from 0 to 31"),
        (signal.window(shift=1.5), "'shift' is 1.5"),
        (signal.window(size=7), "multiple of that of the weights"),
        (signal.rfft(length=56), "no prime factor above 5"),
        (signal.rfft(length=33), "must be even"),
        (signal.rfft(length=2, shape=(2,)), "at least 4"),
        (signal.rfft(length=2**30), "'fft_length' is 1073741824"),
        (signal.rfft(length=16), "must not be longer than 'fft_length'"),
        (signal.rfft("int8"), "int16, int32 or float32"),
        (signal.irfft(shape=(32,)), r"'fft_length' \+ 2 numbers"),
        (signal.energy(end=18), "past the spectrum"),
        (signal.energy(9, 8), "'start_index' is 9"),
        (signal.filter_bank(channels=6), "must each have 7 elements"),
        (signal.filter_bank(size=299), "past the spectrum"),
        (signal.filter_bank(widths=[21] * 6), "band 5 lies outside"),
        (signal.filter_bank(starts=[-1] * 6), "band 0 lies outside"),
        (signal.subtraction(num_channels=8), "'num_channels' elements"),
        (signal.subtraction(smoothing_bits=-1), "'smoothing_bits' is -1"),
        (signal.pcan(table_size=124), "125 elements"),
        (signal.logarithm(bits=32), "'input_correction_bits' is 32"),
        (signal.delay(length=-1), "SignalDelay.*'delay_length' is -1"),
        (signal.delay(length=2**30), "past the limit of 1 GiB"),
        (signal.delay(shape=()), "too few axes"),
        (signal.framer(step=4), "multiple of 'frame_step'"),
        (signal.framer(size=2), "'frame_step' is 3"),
        (signal.stacker(step=5), "'stacker_step' is 5"),
        (signal.stacker(size=4), "'num_channels' elements"),
        (signal.overlap_add(step=9), "'frame_step' is 9"),
        (signal.overlap_add("int32"), "int16 or float32"),
        (Op("SignalDelay", [shorts(4)], [shorts(4)], flex()), "'delay_length' is missing"),
        (Op("SignalDelay", [shorts(4)], [shorts(4)], b"\1\2"), "options are damaged"),
        (Op("SignalDelay", [], [shorts(4)], flex(delay_length=1)), "input 0 is missing"),
        (Op("SignalFftAutoScale", [T("int8", (4,))], [shorts(4)], flex()), "must hold i16"),
    ],
    ids=lambda x: getattr(x, "name", ""),
)
def test_refusal(op, message):
    with pytest.raises(ingot.UserError, match=message):
        ingot.compile(encode(op))


@pytest.mark.parametrize("name", ["rfft-6", "framer-unfilled", "stacker", "overlap-add"])
def test_damaged_files(name):
    assert count_refusals(encode(SIGNAL_CASES[name]), 100) > 0


def one_of_each():
    """A model, and its inputs."""
    names = ["window", "auto-scale", "rfft-360", "irfft-int32", "energy", "filter-bank", "pcan"]
    names += ["square-root", "log", "subtraction", "delay", "framer", "stacker", "overlap-add"]
    ops = [SIGNAL_CASES[x] for x in names]
    inputs = [x for op in ops for x in strained_calls(op, 1)[0]]
    return encode(*ops), {f"t{i}": x for i, x in enumerate(inputs)}


def test_the_interpreter_agrees(ingot_cli, tmp_path):
    model, inputs = one_of_each()
    (tmp_path / "model.tflite").write_bytes(model)
    np.savez(tmp_path / "inputs.npz", **inputs)
    ingot_cli("verify", tmp_path / "model.tflite", "--inputs", tmp_path / "inputs.npz")


@pytest.mark.full
@pytest.mark.parametrize(
    ("target", "call"), [("opencl", in_process), ("aarch64", under_qemu), ("wasm32", under_node)]
)
def test_other_targets_agree(target, call, tmp_path):
    model, inputs = one_of_each()
    expected = ingot.compile(model).jit().run(inputs)
    outputs = call(ingot.compile(model, target), inputs, expected, tmp_path)
    assert_same(outputs.values(), expected.values())


def test_the_front_end_of_micro_speech(test_data):
    path = test_data / "micro/audio/audio_preprocessor_int8.tflite"
    module, reference = ingot.compile(path).jit(), Micro(path.read_bytes())
    random = np.random.default_rng(0)
    for _ in range(1000):
        x = strained(random, "int16", (1, 480))
        assert_same(run(module, x), reference([x]))
