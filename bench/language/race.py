"""Ingot and llama.cpp on the same GGUF files."""

import json
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np

from bench import tables
from bench.language.bandwidth import bandwidth
from bench.language.gguf_files import Weights, write_gguf
from ingot.generate import LanguageModel
from ingot.generate._source import located

SMALL, MEDIUM = (f"HuggingFaceTB/SmolLM2-{x}-Instruct" for x in ("135M", "360M"))
INGOT = Path(sys.executable).with_name("ingot")
READ, DECODED = 512, 32
# Prose that every Debian has.
TEXT = " ".join(Path("/usr/share/common-licenses/GPL-3").read_text().split())
LARGE = {
    "hidden_size": 2048,
    "intermediate_size": 5632,
    "num_hidden_layers": 31,
    "num_attention_heads": 16,
    "num_key_value_heads": 4,
}


def run(*command: object) -> subprocess.CompletedProcess[str]:
    words = [str(x) for x in command]
    return subprocess.run(
        words, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=True
    )


def seeded_weights() -> Weights:
    """About 1.5 billion."""
    width, hidden = LARGE["hidden_size"], LARGE["intermediate_size"]
    layer: dict[str, tuple[int, ...]] = {
        f"self_attn.{x}_proj": (width // 4 if x in "kv" else width, width) for x in "qkvo"
    }
    layer |= {f"mlp.{x}_proj": (hidden, width) for x in ("gate", "up")}
    layer |= {
        "mlp.down_proj": (width, hidden),
        "input_layernorm": (width,),
        "post_attention_layernorm": (width,),
    }
    shapes = {
        f"layers.{i}.{k}": x for i in range(LARGE["num_hidden_layers"]) for k, x in layer.items()
    }
    draw = np.random.default_rng(0).random
    for name, shape in (shapes | {"embed_tokens": (49152, width), "norm": (width,)}).items():
        x = (draw(shape, np.float32) - 0.5) * (12 / shape[-1]) ** 0.5
        yield f"model.{name}.weight", x if shape[1:] else x + 1


def file_for(programs: Path, folder: Path, size: str, kind: str) -> Path:
    path = folder / f"{size}-{kind}.gguf"
    partial = path.with_suffix(".partial")
    if path.exists():
        return path
    if kind != "F16":
        run(programs / "llama-quantize", file_for(programs, folder, size, "F16"), partial, kind)
    elif size == "1.5B":
        with located(MEDIUM) as model:
            write_gguf(model, partial, kind, seeded_weights(), **LARGE)
    else:
        with located(MEDIUM if size == "360M" else SMALL) as model:
            write_gguf(model, partial, kind)
    return partial.rename(path)


class Contestant:
    """Ingot on so many threads, after so many tokens."""

    def __init__(self, path: Path, threads: int, depth: int) -> None:
        self.model = LanguageModel(path, threads=threads, speculate=False)
        self.threads = threads
        self.draw = np.random.default_rng().integers
        self.earlier = self.draw(100, 40000, depth).tolist()
        list(self.model.generate([*self.earlier, 5], max_tokens=2))
        fields = gguf.GGUFReader(path).fields
        sizes = ("block_count", "attention.head_count_kv", "attention.key_length")
        of_token = 4 * np.prod([fields[f"llama.{x}"].contents() for x in sizes])
        self.bytes_read = self.model.engine.weight_bytes + (depth + DECODED // 2) * of_token

    def read(self) -> list[float]:
        """Tokens a second."""
        prompt = self.earlier + self.draw(100, 40000, READ).tolist()
        start = time.perf_counter()
        list(self.model.generate(prompt, max_tokens=1))
        return [READ / (time.perf_counter() - start)]

    def decode(self) -> list[float]:
        """Tokens a second, and the share of the bandwidth just before and after."""
        before = bandwidth(self.threads)
        pieces = self.model.generate([*self.earlier, 5], max_tokens=DECODED + 1, ignore_end=True)
        times = [time.perf_counter() for _ in pieces]
        rate = DECODED / (times[-1] - times[0])
        return [rate, rate * self.bytes_read * 2 / (before + bandwidth(self.threads))]


def their_results(programs: Path, path: Path, depth: int, rounds: int) -> Iterator[dict[str, Any]]:
    """llama-bench stands still after each of its tests, so that Ingot can take its turn."""
    sizes = ["-p", READ, "-n", DECODED, "-d", depth, "-r", rounds]
    flags = ["-t", "2,1", "-fa", "0,1", "--no-warmup", "-o", "jsonl"]
    command = [str(x) for x in (programs / "llama-bench", "-m", path, *sizes, *flags)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        for line in process.stdout or ():
            process.send_signal(signal.SIGSTOP)
            try:
                yield json.loads(line)
            finally:
                process.send_signal(signal.SIGCONT)
    if process.returncode:
        sys.exit(f"llama-bench failed on {path}")


def speed_rows(programs: Path, path: Path, depth: int, rounds: int) -> Iterator[list[str]]:
    """Of llama.cpp's tests with and without flash attention, the better counts."""
    ours = {x: Contestant(path, x, depth) for x in (1, 2)}
    turns: dict[tuple[int, bool], list[list[float]]] = {}
    for result in their_results(programs, path, depth, rounds):
        threads, decodes = result["n_threads"], result["n_gen"] > 0
        measure = ours[threads].decode if decodes else ours[threads].read
        own = np.median([measure() for _ in range(rounds)], 0)
        theirs = statistics.median(result["samples_ts"])
        turns.setdefault((threads, decodes), []).append([theirs, *own])
    for threads in ours:
        reading, decoding = (max(turns[threads, x]) for x in (False, True))
        cells = [
            y
            for peer, x, *_ in (reading, decoding)
            for y in (f"{x:.4g}, {peer:.4g}", f"{x / peer:.2f}×")
        ]
        yield [path.stem, str(depth), str(threads), *cells, f"{decoding[2]:.0%}"]


def seconds_to_first_output(*command: object) -> float:
    streams: Any = {
        "stdin": subprocess.DEVNULL,
        "stdout": subprocess.PIPE,
        "stderr": subprocess.DEVNULL,
    }
    start = time.perf_counter()
    with subprocess.Popen([str(x) for x in command], **streams) as process:
        if not (process.stdout and process.stdout.read(1)):
            sys.exit(f"{command[0]} printed nothing")
        return time.perf_counter() - start


def first_token_row(programs: Path, path: Path) -> list[str]:
    prompt = "The capital of France is"
    quick = ["--no-warmup", "--no-display-prompt", "-no-cnv", "-fit", "off", "-c", 2048, "-t", 2]
    commands: list[list[object]] = [
        [INGOT, "generate", path, prompt, "-n", 1, "--threads", 2],
        [programs / "llama-completion", "-m", path, *quick, "-n", 1, "-p", prompt],
    ]
    rounds = [[seconds_to_first_output(*x) for x in commands] for _ in range(6)][1:]
    return [path.stem, *(f"{statistics.median(x):.2f}" for x in zip(*rounds, strict=True))]


def our_perplexity(model: LanguageModel) -> float:
    """As llama-perplexity takes it: over the second half of each piece."""
    tokens = model.encode(TEXT)
    chances = []
    for start in range(0, len(tokens) - READ + 1, READ):
        pieces = model.generate(tokens[start : start + READ], max_tokens=0, echo=True, logprobs=0)
        chances += [x.logprob or 0 for x in pieces][READ // 2 + 1 :]
    return float(np.exp(-np.mean(chances)))


def their_perplexity(programs: Path, path: Path) -> float:
    with tempfile.NamedTemporaryFile("w") as text:
        print(TEXT, end="", file=text, flush=True)
        printed = run(programs / "llama-perplexity", "-m", path, "-f", text.name, "-c", READ)
    return float(re.findall(r"PPL = ([\d.]+)", printed.stdout + printed.stderr)[-1])


def quantizer_table() -> str:
    rows = []
    for quantize in (None, "int8", "int4"):
        model = LanguageModel(SMALL, quantize=quantize)
        rows.append((quantize or "bfloat16", model.engine.weight_bytes, our_perplexity(model)))
    return tables.table(
        ["SmolLM2-135M", "bits a weight", "perplexity"],
        [[name, f"{16 * size / rows[0][1]:.2f}", f"{x:.2f}"] for name, size, x in rows],
    )
