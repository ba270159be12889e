"""Small seeded models of each architecture, as transformers saves them and as GGUF files."""

import copy
import functools

import tokenizers
import torch
import transformers
from tokenizers import decoders, pre_tokenizers

from checkout import ROOT

PROSE = (ROOT / "LICENSE").read_text()
VOCABULARY = 512
TEMPLATE = (
    "{% for x in messages %}<|im_start|>{{ x.role }}\n{{ x.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
_SIZES = {
    "vocab_size": VOCABULARY,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 512,
    "bos_token_id": 0,
    "eos_token_id": 1,
    "pad_token_id": 1,
}


def _rope(kind, **more):
    return {"rope_parameters": {"rope_type": kind, "rope_theta": 1000.0, **more}}


_SHORTER = {"original_max_position_embeddings": 64}
_LONGROPE = _rope(
    "longrope",
    short_factor=[1, 1.1, 1.2, 1.5, 2, 3],
    long_factor=[1, 2, 3, 5, 7, 9],
    partial_rotary_factor=0.75,
)
CONFIGS = {
    "llama": ("llama", {}),
    "llama with biases": (
        "llama",
        {"attention_bias": True, "mlp_bias": True, "tie_word_embeddings": True, "head_dim": 24},
    ),
    "llama linear": ("llama", _rope("linear", factor=4.0)),
    "llama dynamic": ("llama", _rope("dynamic", factor=4.0)),
    "llama 3": (
        "llama",
        _rope("llama3", factor=8.0, low_freq_factor=1.0, high_freq_factor=4.0, **_SHORTER),
    ),
    "llama yarn": ("llama", _rope("yarn", factor=8.0, **_SHORTER)),
    "mistral": ("mistral", {"sliding_window": 37, "num_key_value_heads": 1}),
    "qwen2": (
        "qwen2",
        {"use_sliding_window": True, "sliding_window": 20, "max_window_layers": 1},
    ),
    "qwen3": ("qwen3", {"head_dim": 32}),
    "gemma3": (
        "gemma3_text",
        {
            "head_dim": 32,
            "num_hidden_layers": 6,
            "sliding_window": 9,
            "query_pre_attn_scalar": 24,
            "final_logit_softcapping": 30.0,
            "rope_parameters": {
                "full_attention": {"rope_type": "linear", "factor": 8.0, "rope_theta": 1e6},
                "sliding_attention": {"rope_type": "default", "rope_theta": 1e4},
            },
        },
    ),
    "phi3": ("phi3", {"sliding_window": 50}),
    "phi3 short": ("phi3", _LONGROPE | {"original_max_position_embeddings": 256}),
    "phi3 long": ("phi3", _LONGROPE | _SHORTER),
    "gpt2": ("gpt2", {}),
}


@functools.cache
def tokenizer():
    words = tokenizers.Tokenizer(tokenizers.models.BPE())
    steps = [pre_tokenizers.Digits(True), pre_tokenizers.ByteLevel(add_prefix_space=False)]
    words.pre_tokenizer, words.decoder = pre_tokenizers.Sequence(steps), decoders.ByteLevel()
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=VOCABULARY,
        initial_alphabet=steps[1].alphabet(),
        special_tokens=["<|im_start|>", "<|im_end|>"],
        show_progress=False,
    )
    words.train_from_iterator([PROSE], trainer)
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=words, eos_token="<|im_end|>", chat_template=TEMPLATE
    )


def save(name, folder, dtype=torch.float32, **sizes):
    """Gives the model in float32, with the values that the file has."""
    family, own = CONFIGS[name]
    config = transformers.AutoConfig.for_model(family, **copy.deepcopy(_SIZES | own | sizes))
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(config).eval().requires_grad_(False)
    for key, x in model.named_parameters():
        if x.ndim == 2:
            x.normal_(std=x.shape[1] ** -0.5)
        else:
            x.add_(torch.randn_like(x) * (0.1 if "bias" in key else 0.3))
        x.copy_(x.to(dtype))
    model.save_pretrained(folder, state_dict={k: x.to(dtype) for k, x in model.named_parameters()})
    tokenizer().save_pretrained(folder)
    return model


def prompt(count):
    return tokenizer().encode(PROSE[3000:6000])[:count]


def tokens_of(pieces):
    return [x.token for x in pieces]
