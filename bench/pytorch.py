"""torch.compile with Ingot and with Inductor: python -m bench.pytorch"""

from collections.abc import Callable
from typing import Any

import torch
import transformers

from bench import export, measure, models, tables

ROUNDS = 5


def calls_of(model: Any, *inputs: Any) -> dict[str, Callable[[], Any]]:
    def compiled(**options: Any) -> Callable[[], Any]:
        function = torch.compile(model, **options)
        return lambda: function(*inputs)[0]

    return {
        "eager": lambda: model(*inputs)[0],
        "Ingot": compiled(backend="ingot"),
        "Inductor": compiled(),
        # This lets it treat the weights as constants too.
        "frozen": compiled(options={"freezing": True}),
    }


def main() -> None:
    bert = transformers.BertModel.from_pretrained("google-bert/bert-base-uncased")
    rows = []
    for name, model, x in [
        ("ResNet-18", export.resnet18(), models.image_inputs()["image"]),
        ("BERT-base, 128 tokens", bert, models.token_inputs(1, 128)["input_ids"]),
    ]:
        with torch.no_grad():
            calls = calls_of(model.eval(), torch.from_numpy(x))
            outputs = {who: call().numpy() for who, call in calls.items()}
            error = measure.relative_error([outputs["Ingot"]], [outputs["eager"]])
            times = measure.median_milliseconds(calls, ROUNDS)
        ours, *others = (times[x] for x in ("Ingot", "eager", "Inductor", "frozen"))
        rows.append(
            [
                name,
                *(f"{x:.1f}" for x in (ours, *others)),
                f"{min(others[1:]) / ours:.2f}×",
                f"{error:.0e}",
            ]
        )
    title = f"{torch.get_num_threads()} threads, PyTorch {torch.__version__.split('+')[0]}"
    columns = ["Ingot, ms", "eager", "Inductor", "with freezing", "speed-up", "error"]
    print(tables.table([title, *columns], rows))


if __name__ == "__main__":
    main()
