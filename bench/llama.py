"""The language model beside llama.cpp: python -m bench.llama FOLDER_OF_ITS_PROGRAMS"""

import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from tokenizers import Tokenizer

from bench import models, tables
from examples.llama import llama
from ingot import nn

EXAMPLE = Path(__file__).parents[1] / "build/release/bin/llama"
FORMATS = {"F16": None, "Q8_0": "int8", "Q4_0": "int4"}
PROMPT_TOKENS, DECODED_TOKENS = 512, 128
ROUNDS = 3
# Prose that every Debian has.
TEXT = Path("/usr/share/common-licenses/GPL-3")


def write_gguf(folder: Path, kind: str, path: Path) -> None:
    config = json.loads((folder / "config.json").read_text())
    heads, shared = config["num_attention_heads"], config["num_key_value_heads"]
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(shared)
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])

    words = json.loads((folder / "tokenizer.json").read_text())
    special = {x["id"] for x in words["added_tokens"]}
    vocabulary = sorted(words["model"]["vocab"], key=words["model"]["vocab"].get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(vocabulary)
    writer.add_token_types([3 if i in special else 1 for i in range(len(vocabulary))])
    writer.add_token_merges(words["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    store = nn.WeightStore(folder)
    for name in store.names():
        x = store.tensor(name).astype(np.float32)
        if count := {"q_proj": heads, "k_proj": shared}.get(name.split(".")[-2]):
            # Its rotary pairs are neighbours.
            x = x.reshape(count, 2, -1, x.shape[1]).swapaxes(1, 2).reshape(x.shape)
        stored = gguf.GGMLQuantizationType["F32" if x.ndim == 1 else kind]
        writer.add_tensor(
            names.get_name(name, [".weight"]), gguf.quantize(x, stored), raw_dtype=stored
        )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def run(*command: object) -> subprocess.CompletedProcess[str]:
    words = [str(x) for x in command]
    return subprocess.run(
        words, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=True
    )


def seconds_to_first_output(*command: object) -> float:
    start = time.perf_counter()
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([str(x) for x in command], **streams) as process:  # type: ignore[call-overload]
        if not process.stdout.read(1):
            sys.exit(f"{command[0]} printed nothing")
        return time.perf_counter() - start


def medians(*contestants: Callable[[], float]) -> list[float]:
    rounds = [[measure() for measure in contestants] for _ in range(ROUNDS)]
    return [statistics.median(x) for x in zip(*rounds, strict=True)]


def perplexity(folder: Path, quantize: str | None, tokens: list[int]) -> float:
    """As llama-perplexity takes it: over the second half of each piece."""
    weights = nn.WeightStore(folder)
    model = llama.Llama(weights, llama.Config(folder))
    pieces = np.reshape(tokens[: len(tokens) // PROMPT_TOKENS * PROMPT_TOKENS], (-1, PROMPT_TOKENS))
    half = PROMPT_TOKENS // 2
    platform = nn.Platform(quantize=quantize)
    chances = platform.compile(lambda x: nn.log_softmax(model(x)[0, half:-1]), pieces[:1]).bind(
        weights
    )
    return float(
        np.exp(-np.mean([chances(x[None])[np.arange(half - 1), x[half + 1 :]] for x in pieces]))
    )


def race(
    programs: Path, folder: Path, peer: Path, quantize: str | None, threads: int, prompt: str
) -> list[str]:
    example = [
        EXAMPLE,
        folder,
        f"--threads={threads}",
        *([f"--quantize={quantize}"] if quantize else []),
    ]

    def ours(text: str, count: int, figure: int) -> Callable[[], float]:
        return lambda: float(
            re.findall(
                r" at ([\d.]+)",
                run(*example, "--ignore-end", "--tokens", "-n", count, "--", text).stderr,
            )[figure]
        )

    def theirs(read: int, decoded: int, flash: int) -> Callable[[], float]:
        flags = ["-m", peer, "-t", threads, "-p", read, "-n", decoded, "-fa", flash, "-r", 1]
        return lambda: float(
            json.loads(run(programs / "llama-bench", *flags, "-o", "json").stdout)[0]["avg_ts"]
        )

    ours("The", 1, 0)()  # Fills the cache.
    cells = []
    for own, sizes in [
        (ours("The", DECODED_TOKENS + 1, 1), (0, DECODED_TOKENS)),
        (ours(prompt, 1, 0), (PROMPT_TOKENS, 0)),
    ]:
        speed, *others = medians(own, theirs(*sizes, 0), theirs(*sizes, 1))
        cells += [f"{speed:.0f}", f"{max(others):.0f}", f"{speed / max(others):.2f}×"]
    quick = ["--no-warmup", "--no-display-prompt", "-no-cnv", "-fit", "off", "-c", 2048, "-n", 1]
    starts = medians(
        lambda: seconds_to_first_output(*example, "-n", 1, "The capital of France is"),
        lambda: seconds_to_first_output(
            programs / "llama-completion",
            "-m",
            peer,
            "-t",
            threads,
            *quick,
            "-p",
            "The capital of France is",
        ),
    )
    return [*cells, *(f"{x:.2f}" for x in starts)]


def main() -> None:
    programs, folder = Path(sys.argv[1]), models.language_model()
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    text = " ".join(TEXT.read_text().split())
    tokens = tokenizer.encode(text).ids
    prompt = tokenizer.decode(tokens[:PROMPT_TOKENS])
    speeds, qualities = [], []
    with tempfile.TemporaryDirectory() as scratch:
        peer, prose = Path(scratch, "model.gguf"), Path(scratch, "text.txt")
        prose.write_text(text)
        for kind, quantize in FORMATS.items():
            write_gguf(folder, kind, peer)
            title = f"{quantize or 'bfloat16'}, {kind}"
            speeds += [
                [title, str(n), *race(programs, folder, peer, quantize, n, prompt)] for n in (1, 2)
            ]
            printed = run(
                programs / "llama-perplexity", "-m", peer, "-f", prose, "-c", PROMPT_TOKENS
            )
            theirs: Any = re.search(r"PPL = ([\d.]+)", printed.stdout + printed.stderr)
            qualities.append(
                [title, f"{perplexity(folder, quantize, tokens):.2f}", f"{float(theirs[1]):.2f}"]
            )
    columns = [x for what in ("decodes", "reads") for x in (f"Ingot {what}", "llama.cpp", "ratio")]
    print(tables.table(["weights", "threads", *columns, "first token, s", "llama.cpp"], speeds))
    print(f"\n{tables.table(['perplexity', 'Ingot', 'llama.cpp'], qualities)}")


if __name__ == "__main__":
    main()
