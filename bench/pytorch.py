"""torch.compile with Ingot and with Inductor: python -m bench.pytorch"""

import argparse
import copy
import functools
import os
import statistics
import tempfile
import time
import timeit
from collections.abc import Callable
from typing import Any

import torch
import torchvision
import transformers

from bench import measure, tables

ROUNDS = 5
Call = Callable[[], Any]


def _resnet(batch: int) -> tuple[Any, Any]:
    return torchvision.models.resnet18(), torch.randn(batch, 3, 224, 224)


def _bert(batch: int) -> tuple[Any, Any]:
    model = transformers.BertModel.from_pretrained("google-bert/bert-base-uncased")
    return model, torch.randint(1000, 30000, (batch, 128))


def _vit(batch: int) -> tuple[Any, Any]:
    model = transformers.ViTForImageClassification.from_pretrained("google/vit-base-patch16-224")
    return model, torch.randn(batch, 3, 224, 224)


# With the size of a batch in training. Inference has batches of 1.
MODELS = {"ResNet-18": (_resnet, 8), "BERT-base": (_bert, 4), "ViT-B/16": (_vit, 2)}


def _result(model: Any, x: Any) -> Any:
    y = model(x)
    return y if isinstance(y, torch.Tensor) else y[0]


def _step(model: Any, optimizer: Any, x: Any) -> Any:
    optimizer.zero_grad()
    loss = _result(model, x).square().mean()
    loss.backward()
    optimizer.step()
    return loss.detach()


def _first_call(call: Call) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def _in_turns(calls: dict[str, Call]) -> list[float]:
    return list(measure.median_milliseconds(calls, ROUNDS).values())


@torch.no_grad()  # type: ignore[untyped-decorator]
def inference(model: Any, x: Any) -> dict[str, list[float]]:
    """Ingot's figure and Inductor's, for each measure."""
    torch.compiler.reset()
    wanted = _result(model.eval(), x)
    contestants = {
        "Ingot": torch.compile(model, backend="ingot"),
        "Inductor": torch.compile(model),
        "Ingot, frozen": torch.compile(model, backend="ingot", options={"freeze": True}),
        "Inductor, frozen": torch.compile(model, options={"freezing": True}),
    }
    calls: dict[str, Call] = {
        name: functools.partial(_result, fast, x) for name, fast in contestants.items()
    }
    seconds = [_first_call(calls[name]) for name in ("Ingot", "Inductor")]
    # Dynamo has to know of freezing too, or Inductor gets the weights as inputs.
    with torch._inductor.config.patch(freezing=True):
        calls["Inductor, frozen"]()
    for name, call in calls.items():
        assert measure.relative_error([call().numpy()], [wanted.numpy()]) < 1e-4, name
    times = _in_turns(calls)
    return {"inference, ms": times[:2], "frozen, ms": times[2:], "first call, s": seconds}


def training(model: Any, x: Any) -> list[float]:
    torch.compiler.reset()
    calls: dict[str, Call] = {}
    for backend in ("ingot", "inductor"):
        own = copy.deepcopy(model).train()
        optimizer = torch.optim.SGD(own.parameters(), lr=1e-4)
        calls[backend] = functools.partial(_step, torch.compile(own, backend=backend), optimizer, x)
    return _in_turns(calls)


@torch.no_grad()  # type: ignore[untyped-decorator]
def tiny_call() -> list[float]:
    layers = torch.nn.Linear(16, 32), torch.nn.ReLU(), torch.nn.Linear(32, 4)
    model, x, count = torch.nn.Sequential(*layers), torch.randn(1, 16), 1000
    timers = {
        backend: timeit.Timer(functools.partial(torch.compile(model, backend=backend), x))
        for backend in ("ingot", "inductor")
    }
    return _in_turns({name: functools.partial(x.timeit, count) for name, x in timers.items()})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(MODELS), metavar="MODEL")
    names = parser.parse_args().names
    torch.manual_seed(0)
    figures: dict[str, dict[str, list[float]]] = {}
    with tempfile.TemporaryDirectory() as cold:
        os.environ.update(
            INGOT_CACHE_DIR=f"{cold}/ingot", TORCHINDUCTOR_CACHE_DIR=f"{cold}/inductor"
        )
        # This comes first, so that no model's first call pays for what a process does only once.
        tiny = tiny_call()
        for name in names:
            make, batch = MODELS[name]
            found = inference(*make(1)) | {"training step, ms": training(*make(batch))}
            for kind, pair in found.items():
                figures.setdefault(kind, {})[name] = pair
    rows = []
    for kind, pairs in figures.items():
        cells = [f"{ours:.1f} / {theirs:.1f}" for ours, theirs in pairs.values()]
        gain = statistics.geometric_mean(theirs / ours for ours, theirs in pairs.values())
        rows.append([kind, *cells, f"{gain:.2f}×"])
    print(tables.table(["Ingot / Inductor", *names, "speed-up"], rows))
    print(f"\nA call of a tiny MLP takes {tiny[0]:.1f} µs, and {tiny[1]:.1f} µs with Inductor.")
    print(f"PyTorch {torch.__version__} had {torch.get_num_threads()} threads.")


if __name__ == "__main__":
    main()
