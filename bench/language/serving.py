"""The server, as OpenAI's client sees it."""

import contextlib
import random
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import openai

TOPICS = ["rivers", "bread", "chess", "volcanoes", "bicycles", "bees", "Saturn", "violins"]


@contextlib.contextmanager
def server(
    model: object, *flags: object, key: str = "none", launcher: Sequence[str] = ()
) -> Iterator[Any]:
    """Gives a client. What the server prints afterwards is in its `log` once it has stopped."""
    command = [
        *launcher,
        Path(sys.executable).with_name("ingot"),
        "serve",
        model,
        "--port",
        0,
        *flags,
    ]
    with (
        subprocess.Popen([str(x) for x in command], stderr=subprocess.PIPE, text=True) as process,
        ThreadPoolExecutor(1) as reader,
    ):
        assert process.stderr
        try:
            for line in process.stderr:
                if found := re.search(r"^Serving .* at (http\S+)", line):
                    client: Any = openai.OpenAI(base_url=found[1], api_key=key, max_retries=0)
                    break
            else:
                raise RuntimeError(f"the server didn't start: {line}")
            log = reader.submit(process.stderr.read)
            yield client
        finally:
            process.terminate()
        client.log = log.result()


def metric(client: Any, name: str) -> float:
    """The sum of the samples whose lines match."""
    with urllib.request.urlopen(str(client.base_url).replace("/v1/", "/metrics")) as answer:
        return sum(map(float, re.findall(rf"(?m)^{name} (\S+)$", answer.read().decode())))


def ask(client: Any, question: str, tokens: int, **settings: Any) -> Any:
    messages = [{"role": "user", "content": question}]
    return client.chat.completions.create(
        model="", messages=messages, max_tokens=tokens, extra_body={"ignore_eos": True}, **settings
    )


def batching(model: str) -> str:
    def answer(topic: str) -> str:
        return str(
            ask(client, f"Tell me about {topic}.", 96, temperature=0).choices[0].message.content
        )

    with server(model, "--threads", 2) as client, ThreadPoolExecutor(len(TOPICS)) as pool:
        start = time.perf_counter()
        alone = [answer(x) for x in TOPICS]
        middle = time.perf_counter()
        together = list(pool.map(answer, TOPICS))
        rates = [96 * len(TOPICS) / x for x in (middle - start, time.perf_counter() - middle)]
    assert together == alone
    one, eight = rates
    return f"One request gets {one:.0f} tokens a second, and eight {eight:.0f}: {eight / one:.2f}×."


def soak(client: Any, count: int, tokens: int) -> list[float]:
    """From 32 clients, who leave every third midway. Gives the megabytes after each quarter."""

    def request(i: int) -> None:
        question = " ".join(random.Random(i).choices(TOPICS, k=1 + i % 9))
        with ask(client, question, tokens * (4 if i % 3 == 0 else 1), stream=True) as stream:
            for read, chunk in enumerate(stream):  # noqa: B007
                if i % 3 == 0 and read == 1:
                    return
        assert chunk.choices[0].finish_reason == "length"

    sizes = []
    with ThreadPoolExecutor(32) as pool:
        for quarter in range(4):
            list(pool.map(request, range(quarter, count, 4)))
            sizes.append(metric(client, "process_resident_memory_bytes") / 1e6)
    return sizes


def load(model: str) -> str:
    with server(model) as client:
        sizes = ", ".join(f"{x:.0f}" for x in soak(client, 2000, 6))
    return f"No request of 2,000 failed. After each quarter, the server held {sizes} MB."


def embeddings() -> str:
    import huggingface_hub
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    licenses = sorted(x for x in Path("/usr/share/common-licenses").iterdir() if not x.is_symlink())
    paragraphs = [" ".join(y.split()) for x in licenses for y in x.read_text().split("\n\n")]
    texts = random.Random(0).sample([x for x in paragraphs if x], 512)
    name = "Xenova/all-MiniLM-L6-v2"
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "model")
        shutil.copytree(
            huggingface_hub.snapshot_download(name, allow_patterns=["*.json", "onnx/model.onnx"]),
            folder,
        )
        # The model's makers cut texts there, and both read it from this file.
        settings = folder / "tokenizer_config.json"
        settings.write_text(re.sub(r'("model_max_length": )\d+', r"\g<1>256", settings.read_text()))
        TextEmbedding.add_custom_model(name, PoolingType.MEAN, True, ModelSource(hf=name), dim=384)
        peer = TextEmbedding(name, specific_model_path=str(folder))
        with server(folder) as client:
            contestants: dict[str, Any] = {
                "Ingot": lambda: [
                    x.embedding for x in client.embeddings.create(model="", input=texts).data
                ],
                **{
                    f"fastembed by {n}": lambda n=n: list(peer.embed(texts, n))
                    for n in (256, 32, 1)
                },
            }
            seconds: dict[str, list[float]] = {x: [] for x in contestants}
            vectors = {}
            for title, embed in [*contestants.items()] * 3:
                time.sleep(0.3)
                start = time.perf_counter()
                vectors[title] = np.array(embed())
                seconds[title].append(time.perf_counter() - start)
    times = {k: statistics.median(x) for k, x in seconds.items()}
    return "\n".join(
        f"{k}: {x:.2f} s, {x / times['Ingot']:.2f}×, "
        f"differs by {abs(vectors[k] - vectors['Ingot']).max():.0e}"
        for k, x in times.items()
    )
