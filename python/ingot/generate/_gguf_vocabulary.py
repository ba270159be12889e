"""Builds a tokenizer from the keys of a GGUF file."""

from typing import Any

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers

from ingot._errors import UserError

_UNKNOWN, _CONTROL, _USER_DEFINED = 2, 3, 4

_SUFFIX = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_CASED = rf"{_LEAD}{_UPPER}*{_LOWER}+|{_LEAD}{_UPPER}+{_LOWER}*"
_WORDS = rf"{_SUFFIX}|{_LEAD}\p{{L}}+"
_GPT2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
_LLAMA3 = rf"{_WORDS}|\p{{N}}{{1,3}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|{_SPACES}"
_QWEN2 = rf"{_WORDS}|\p{{N}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|{_SPACES}"
_TEKKEN = rf"{_CASED}|\p{{N}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|{_SPACES}"

# A file only names the patterns that split a text into words before they are merged.
_PATTERNS = {
    "gpt-2": [_GPT2],
    "smollm": [r"\p{N}", _GPT2],
    "llama-bpe": [_LLAMA3],
    "llama3": [_LLAMA3],
    "llama-v3": [_LLAMA3],
    "dbrx": [_LLAMA3],
    "qwen2": [_QWEN2],
    "deepseek-r1-qwen": [_QWEN2],
    "tekken": [_TEKKEN],
    "gpt-4o": [rf"(?:{_CASED}){_SUFFIX}?|\p{{N}}{{1,3}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|{_SPACES}"],
}
# These take a word that is a token whole, and start a text with a token unless the file says not.
_LIKE_LLAMA3 = ("llama-bpe", "llama3", "llama-v3", "tekken")
# Models end their turns with these, though many files don't say so.
_ENDS = ("<|eot_id|>", "<|eom_id|>", "<|im_end|>", "<|end|>", "<end_of_turn>", "<|endoftext|>")


def _of_bytes(keys: dict[str, Any], numbers: dict[str, int]) -> Tokenizer:
    name = keys.get("pre", "gpt-2")
    if name not in _PATTERNS:
        raise UserError(
            f"its pre-tokenizer {name!r} is not supported, only: {', '.join(_PATTERNS)}"
        )
    merges = [x.partition(" ")[::2] for x in keys["merges"]]
    tokenizer = Tokenizer(models.BPE(numbers, merges, ignore_merges=name in _LIKE_LLAMA3))
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [
            *(pre_tokenizers.Split(Regex(x), "isolated") for x in _PATTERNS[name]),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    if _PATTERNS[name] == [_QWEN2]:
        tokenizer.normalizer = normalizers.NFC()
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer


def _of_sentencepiece(keys: dict[str, Any], numbers: dict[str, int]) -> Tokenizer:
    """Any two pieces merge if they make a third, and those with the highest score first."""
    scores = keys["scores"]
    merges = [
        (piece[:i], piece[i:])
        for piece in sorted(numbers, key=lambda x: -scores[numbers[x]])
        if keys["token_type"][numbers[piece]] not in (_UNKNOWN, _CONTROL)
        for i in range(1, len(piece))
        if piece[:i] in numbers and piece[i:] in numbers
    ]
    tokenizer = Tokenizer(models.BPE(numbers, merges, byte_fallback=True))
    has_prefix = keys.get("add_space_prefix", True)
    prefix = [normalizers.Prepend("▁")] if has_prefix else []
    tokenizer.normalizer = normalizers.Sequence([*prefix, normalizers.Replace(" ", "▁")])
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    tokenizer.decoder = decoders.Sequence([*steps, decoders.Strip(" ", int(has_prefix))])
    return tokenizer


class GgufVocabulary:
    def __init__(self, metadata: dict[str, Any]) -> None:
        keys = {k.removeprefix("tokenizer.ggml."): x for k, x in metadata.items()}
        kind = keys.get("model")
        if kind not in ("gpt2", "llama"):
            raise UserError(f"its tokenizer {kind!r} is not supported, only 'gpt2' and 'llama'")
        tokens: list[str] = keys["tokens"]
        types = keys.setdefault("token_type", [1] * len(tokens))
        numbers = {x: i for i, x in enumerate(tokens)}
        self.tokenizer = (_of_bytes if kind == "gpt2" else _of_sentencepiece)(keys, numbers)
        self.tokenizer.add_tokens(
            [
                AddedToken(x, special=kind != _USER_DEFINED, normalized=False)
                for x, kind in zip(tokens, types, strict=True)
                if kind in (_UNKNOWN, _CONTROL, _USER_DEFINED)
            ]
        )
        named = {x: keys.get(f"{x}_token_id") for x in ("bos", "eos", "eot", "eom")}
        self.named_tokens = {f"{k}_token": tokens[i] for k, i in named.items() if i is not None}
        self.end_tokens = {i for k, i in named.items() if k != "bos" and i is not None}
        self.end_tokens |= {numbers[x] for x in _ENDS if x in numbers}
        adds_first = keys.get("add_bos_token", kind == "llama" or keys.get("pre") in _LIKE_LLAMA3)
        self.first_tokens = [named["bos"]] if adds_first and named["bos"] is not None else []
        self.chat_template = keys.get("tokenizer.chat_template")
