"""Exports models of the `transformers` library from PyTorch, with their dynamic axes kept."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers

Outputs = Sequence[torch.Tensor]

# The sizes that dynamic axes have while a model is traced. None is 0 or 1 and no two are equal,
# since an exporter may take either for a fact.
TRACED_SIZES = {"batch": 2, "length": 5, "past": 4, "total": 9, "height": 224, "width": 320}


@dataclass(frozen=True)
class Input:
    name: str
    shape: tuple[int | str, ...]
    dtype: torch.dtype = torch.float32

    def example(self) -> torch.Tensor:
        sizes = [TRACED_SIZES[size] if isinstance(size, str) else size for size in self.shape]
        return torch.ones(sizes, dtype=self.dtype)

    def dynamic_axes(self) -> dict[int, str]:
        return {axis: size for axis, size in enumerate(self.shape) if isinstance(size, str)}


class Signature(torch.nn.Module):  # type: ignore[misc]
    """A model as a function from named tensors to named tensors, which is what ONNX can hold."""

    def __init__(
        self,
        model: torch.nn.Module,
        call: Callable[..., Outputs],
        inputs: list[Input],
        outputs: list[str],
    ) -> None:
        super().__init__()
        self.model, self.call, self.inputs, self.outputs = model, call, inputs, outputs

    def forward(self, *tensors: torch.Tensor) -> Outputs:
        return tuple(self.call(*tensors))


def bert() -> Signature:
    model = transformers.BertModel.from_pretrained("google-bert/bert-base-uncased")

    def call(tokens: torch.Tensor, mask: torch.Tensor, types: torch.Tensor) -> Outputs:
        result = model(input_ids=tokens, attention_mask=mask, token_type_ids=types)
        return result.last_hidden_state, result.pooler_output

    names = ["input_ids", "attention_mask", "token_type_ids"]
    inputs = [Input(name, ("batch", "length"), torch.int64) for name in names]
    return Signature(model, call, inputs, ["last_hidden_state", "pooler_output"])


def distilbert() -> Signature:
    model = transformers.DistilBertForSequenceClassification.from_pretrained(
        "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    )
    names = ["input_ids", "attention_mask"]
    inputs = [Input(name, ("batch", "length"), torch.int64) for name in names]
    return Signature(model, lambda tokens, mask: [model(tokens, mask).logits], inputs, ["logits"])


def vit() -> Signature:
    model = transformers.ViTForImageClassification.from_pretrained("google/vit-base-patch16-224")
    inputs = [Input("image", ("batch", 3, 224, 224))]
    return Signature(model, lambda image: [model(image).logits], inputs, ["logits"])


def detr() -> Signature:
    model = transformers.DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50")

    def call(image: torch.Tensor, mask: torch.Tensor) -> Outputs:
        result = model(pixel_values=image, pixel_mask=mask)
        return result.logits, result.pred_boxes

    inputs = [
        Input("image", ("batch", 3, "height", "width")),
        Input("pixel_mask", ("batch", "height", "width"), torch.int64),
    ]
    return Signature(model, call, inputs, ["logits", "boxes"])


def gpt2() -> Signature:
    model = transformers.GPT2LMHeadModel.from_pretrained("openai-community/gpt2")
    layers, heads = model.config.n_layer, model.config.n_head

    def call(tokens: torch.Tensor, mask: torch.Tensor, *past: torch.Tensor) -> Outputs:
        cache = _cache(past)
        return model(tokens, cache, attention_mask=mask).logits, *_tensors(cache)

    past_shape = ("batch", heads, "past", model.config.n_embd // heads)
    inputs = [
        Input("input_ids", ("batch", "length"), torch.int64),
        Input("attention_mask", ("batch", "total"), torch.int64),
        *(Input(name, past_shape) for name in _cache_names("past", layers)),
    ]
    return Signature(model, call, inputs, ["logits", *_cache_names("present", layers)])


def whisper_encoder() -> Signature:
    """Also gives the keys and values that the decoder attends to, which no step changes."""
    model = transformers.WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")
    config = model.config

    def call(features: torch.Tensor) -> Outputs:
        states = model.model.encoder(features).last_hidden_state
        return states, *(
            projection(states).unflatten(-1, (config.decoder_attention_heads, -1)).transpose(1, 2)
            for layer in model.model.decoder.layers
            for projection in (layer.encoder_attn.k_proj, layer.encoder_attn.v_proj)
        )

    inputs = [Input("features", ("batch", config.num_mel_bins, 2 * config.max_source_positions))]
    outputs = ["last_hidden_state", *_cache_names("cross", config.decoder_layers)]
    return Signature(model, call, inputs, outputs)


def whisper_decoder() -> Signature:
    model = transformers.WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")
    config = model.config
    layers, heads = config.decoder_layers, config.decoder_attention_heads

    def call(tokens: torch.Tensor, *cached: torch.Tensor) -> Outputs:
        own, cross = _cache(cached[: 2 * layers]), _cache(cached[2 * layers :])
        unread = torch.empty(0)  # The encoder's states must be given, though their cache is full.
        result = model.model.decoder(
            tokens, None, unread, transformers.EncoderDecoderCache(own, cross)
        )
        return model.proj_out(result.last_hidden_state), *_tensors(own)

    def cache_inputs(prefix: str, positions: int | str) -> list[Input]:
        shape = ("batch", heads, positions, config.d_model // heads)
        return [Input(name, shape) for name in _cache_names(prefix, layers)]

    inputs = [
        Input("input_ids", ("batch", "length"), torch.int64),
        *cache_inputs("past", "past"),
        *cache_inputs("cross", config.max_source_positions),
    ]
    return Signature(model, call, inputs, ["logits", *_cache_names("present", layers)])


def _cache_names(prefix: str, layers: int) -> list[str]:
    return [f"{prefix}.{layer}.{part}" for layer in range(layers) for part in ("key", "value")]


def _cache(tensors: Sequence[torch.Tensor]) -> Any:
    return transformers.DynamicCache(list(zip(tensors[::2], tensors[1::2], strict=True)))


def _tensors(cache: Any) -> Iterable[torch.Tensor]:
    return (tensor for layer in cache.layers for tensor in (layer.keys, layer.values))


SIGNATURES = {
    signature.__name__: signature
    for signature in (bert, distilbert, vit, detr, gpt2, whisper_encoder, whisper_decoder)
}


def export_transformer(name: str, path: Path, *, dynamo: bool) -> None:
    signature = SIGNATURES[name]().eval()
    axes = {tensor.name: tensor.dynamic_axes() for tensor in signature.inputs}
    options = {"dynamic_shapes": (tuple(axes.values()),)} if dynamo else {"dynamic_axes": axes}
    with torch.no_grad():
        torch.onnx.export(
            signature,
            tuple(tensor.example() for tensor in signature.inputs),
            path,
            input_names=list(axes),
            output_names=signature.outputs,
            dynamo=dynamo,
            external_data=False,
            verbose=False,
            **options,
        )
