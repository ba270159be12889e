"""TFLite Micro's Signal operators, each alone in a model, and inputs that strain them."""

import numpy as np

from tflite_models import Op, T, constant, flex, schema


def shorts(*shape):
    return T("int16", shape)


def words(size):
    return T("uint32", (size,))


def type_code(dtype):
    return getattr(schema.TensorType, dtype.upper())


def strained(random, dtype, shape):
    """Numbers of every magnitude, of one, or at the ends of the type."""
    if dtype == "float32":
        return random.uniform(-2, 2, shape).astype(dtype)
    limits = np.iinfo(dtype)
    full = random.integers(limits.min, limits.max, shape, dtype, endpoint=True)
    ends = np.array([limits.min, limits.min + 1, 0, 1, 2, 3, limits.max], dtype)
    shifts = random.integers(0, limits.bits, shape, dtype)
    kinds = [full, full >> shifts, full >> shifts.flat[0], random.choice(ends, shape)]
    kinds.append(random.choice(ends[[0, -1]], shape))
    return kinds[random.integers(len(kinds))]


def window(shape=(2, 30), size=30, shift=12):
    weights = constant(np.linspace(-32768, 32767, size), "int16")
    return Op("SignalWindow", [shorts(*shape), weights], [shorts(*shape)], flex(shift=shift))


def auto_scale(size=21):
    return Op("SignalFftAutoScale", [shorts(size)], [shorts(size), T("int32")], flex())


def rfft(dtype="int16", length=32, shape=(32,)):
    spectrum = T(dtype, (*shape[:-1], length + 2))
    table = flex(T=type_code(dtype), fft_length=length)
    return Op("SignalRfft", [T(dtype, shape)], [spectrum], table)


def irfft(dtype="int16", length=32, shape=(34,)):
    table = flex(T=type_code(dtype), fft_length=length)
    return Op("SignalIrfft", [T(dtype, shape)], [T(dtype, (*shape[:-1], length))], table)


def energy(start=0, end=17):
    return Op("SignalEnergy", [shorts(34)], [words(17)], flex(start_index=start, end_index=end))


def filter_bank(channels=5, size=300, starts=(0, 2, 2, 9, 40, 280), widths=(4, 3, 0, 31, 260, 20)):
    random = np.random.default_rng(0)
    weights = [random.choice([0, 1, 4096, 32767, -32768, -3], 1100) for _ in range(2)]
    tables = [*weights, starts, (0, 4, 8, 8, 700, 1080), widths]
    inputs = [words(size), *(constant(x, "int16") for x in tables)]
    return Op("SignalFilterBank", inputs, [T("uint64", (channels,))], flex(num_channels=channels))


def square_root(size=50, bits=3):
    inputs = [T("uint64", (size,)), constant(bits)]
    return Op("SignalFilterBankSquareRoot", inputs, [words(size)], flex())


def subtraction(size=9, **changes):
    fields = {
        "alternate_one_minus_smoothing": 15401,
        "alternate_smoothing": 983,
        "clamping": False,
        "min_signal_remaining": 819,
        "num_channels": size,
        "one_minus_smoothing": 15975,
        "smoothing": 409,
        "smoothing_bits": 10,
        "spectral_subtraction_bits": 14,
    }
    name = "SignalFilterBankSpectralSubtraction"
    return Op(name, [words(size)], [words(size), words(size)], flex(**fields | changes))


def pcan(shift=6, table_size=125):
    table = np.random.default_rng(0).integers(-32768, 32768, table_size)
    inputs = [words(200), words(200), constant(table, "int16")]
    return Op("SignalPCAN", inputs, [words(200)], flex(snr_shift=shift))


def logarithm(size=100, bits=3, scale=64):
    table = flex(input_correction_bits=bits, output_scale=scale)
    return Op("SignalFilterBankLog", [words(size)], [shorts(size)], table)


def delay(shape=(2, 5), length=3):
    return Op("SignalDelay", [shorts(*shape)], [shorts(*shape)], flex(delay_length=length))


def framer(shape=(2, 6), size=8, step=3, prefill=True):
    outputs = [shorts(*shape[:-1], shape[-1] // step, size), T("bool")]
    table = flex(frame_size=size, frame_step=step, prefill=prefill)
    return Op("SignalFramer", [shorts(*shape)], outputs, table)


def stacker(left=2, right=1, step=2, size=3):
    table = flex(
        num_channels=3, stacker_left_context=left, stacker_right_context=right, stacker_step=step
    )
    return Op("SignalStacker", [shorts(size)], [shorts(3 * (left + right + 1)), T("bool")], table)


def overlap_add(dtype="int16", shape=(2, 3, 8), step=3):
    result = T(dtype, (*shape[:-2], shape[-2] * step))
    table = flex(T=type_code(dtype), frame_step=step)
    return Op("SignalOverlapAdd", [T(dtype, shape)], [result], table)


SIGNAL_CASES = {
    "window": window(),
    "window-repeated": window((24,), 8, 0),
    "auto-scale": auto_scale(),
    "auto-scale-of-one": auto_scale(1),
    **{f"rfft-{n}": rfft("int16", n, (n,)) for n in (4, 6, 10, 64, 360, 512)},
    **{f"irfft-{n}": irfft("int16", n, (n + 2,)) for n in (4, 18, 400)},
    **{f"rfft-{x}": rfft(x, 240, (2, 3, 201)) for x in ("int16", "int32", "float32")},
    **{f"irfft-{x}": irfft(x, 240, (3, 242)) for x in ("int16", "int32", "float32")},
    "energy": energy(),
    "filter-bank": filter_bank(),
    "filter-bank-of-nothing": filter_bank(widths=[0] * 6),
    "square-root": square_root(),
    "subtraction": subtraction(),
    "subtraction-clamped": subtraction(clamping=True, smoothing_bits=0),
    "subtraction-wrapping": subtraction(spectral_subtraction_bits=3, smoothing=2**31 - 1),
    "pcan": pcan(),
    "pcan-shifted-far": pcan(40),
    "log": logarithm(),
    "log-wrapping": logarithm(bits=0, scale=2**30 + 12345),
    "delay": delay(),
    "delay-long": delay((4,), 11),
    "delay-none": delay(length=0),
    "framer": framer(),
    "framer-unfilled": framer(size=11, prefill=False),
    "framer-whole-steps": framer((4,), 12, 4, prefill=False),
    "framer-with-gaps": framer(size=2, prefill=False),
    "stacker": stacker(),
    "stacker-disjoint": stacker(1, 2, 4),
    "stacker-of-one": stacker(0, 0, 1),
    "overlap-add": overlap_add(),
    "overlap-add-float32": overlap_add("float32", (1, 7), 2),
    "overlap-add-disjoint": overlap_add(step=8),
}
