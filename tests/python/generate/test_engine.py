"""Batching, the KV cache, speculation and sampling."""

import collections
import itertools
import random

import numpy as np
import pytest
import safetensors.numpy
import torch
from transformers import generation

import ingot
import language_models
from ingot.generate import LanguageModel
from language_models import prompt, tokens_of


def run_together(model, requests, seed=0):
    """They arrive at random steps. Gives each one's tokens and their log-probabilities."""
    draw, results, waiting = random.Random(seed), collections.defaultdict(list), requests[::-1]
    while waiting or not model.engine.is_idle():
        while waiting and draw.random() < 0.5:
            tokens, settings = waiting.pop()
            results[model.engine.add(model.prepare(tokens, settings | {"logprobs": 0}).core)] = []
        for event in model.engine.step():
            results[event.request].append((event.token, event.logprob))
    return list(results.values())


def random_requests(count):
    draw = random.Random(1)
    return [
        (
            prompt(draw.randrange(330)) + draw.choices(range(2, 20), k=draw.randrange(1, 9)),
            {
                "max_tokens": draw.randrange(1, 90),
                "temperature": draw.choice([0, 0.1, 1]),
                "seed": i,
                "echo": i % 7 == 0,
                "ignore_end": True,
            },
        )
        for i in range(count)
    ]


@pytest.mark.parametrize(
    ("name", "options"),
    [("llama", {}), ("gemma3", {"quantize": "int4"}), ("gpt2", {"cache_type": "float16"})],
)
def test_the_bits_depend_on_no_batch_prefix_guess_or_preemption(name, options, tmp_path):
    language_models.save(name, tmp_path, hidden_size=128, intermediate_size=608)
    requests = random_requests(24)
    alone = [
        run_together(LanguageModel(tmp_path, speculate=False, threads=1, **options), [x])[0]
        for x in requests
    ]
    for seed, cache_tokens in enumerate([512, 4096]):
        model = LanguageModel(tmp_path, cache_tokens=cache_tokens, **options)
        assert run_together(model, requests, seed) == alone
        assert [run_together(model, [x])[0] for x in requests] == alone
        totals = model.engine.statistics()
        assert totals.cache_in_use == 0
        assert totals.reused_tokens > 0
        assert 0 < totals.accepted_guesses < totals.guessed_tokens
        assert (totals.preemptions > 0) == (cache_tokens == 512)


def test_a_prefix_is_read_once(tiny_folder):
    model = LanguageModel(tiny_folder)
    reused = []
    for tokens in [prompt(100), prompt(100), prompt(96), [*prompt(70), 5, 6], [5, *prompt(99)]]:
        request = model.prepare(tokens, {"max_tokens": 1})
        list(model.run(request))
        reused.append(request.reused_tokens)
    assert reused == [0, 96, 64, 64, 0]


def test_speculation_saves_steps_on_a_text_that_repeats(tiny_folder):
    model = LanguageModel(tiny_folder)
    assert tokens_of(model.generate([5], max_tokens=200, logit_bias={9: 100})) == [9] * 200
    assert model.engine.statistics().steps < 30


def test_a_long_prompt_does_not_hold_up_the_others(tiny):
    short = tiny.generate([5], ignore_end=True)
    next(short)
    long = tiny.engine.add(tiny.prepare([7] * 500, {}).core)
    assert [len(tiny.engine.step()) for _ in range(4)] == [1] * 4
    tiny.engine.cancel(long)
    short.close()
    assert tiny.engine.is_idle()
    assert tiny.engine.statistics().cache_in_use == 0


def test_how_a_request_ends(tiny):
    *_, last = pieces = list(tiny.generate(prompt(500), ignore_end=True))
    assert (len(pieces), last.finish) == (12, "length")
    [only] = tiny.generate([5], logit_bias={1: 100})
    assert (only.token, only.text, only.finish) == (1, "", "stop")


def test_log_probabilities(tiny):
    pieces = list(tiny.generate(prompt(300), max_tokens=3, logprobs=2, echo=True, temperature=2))
    tokens = tokens_of(pieces)
    assert tokens[:300] == prompt(300)
    expected = torch.tensor(tiny.logits(tokens[:-1])).log_softmax(-1)
    assert pieces[0].logprob is None
    for piece, row in zip(pieces[1:], expected, strict=True):
        assert piece.logprob == pytest.approx(float(row[piece.token]), abs=1e-5)
        assert [x for x, _ in piece.likeliest] == row.topk(2).indices.tolist()


@pytest.mark.parametrize(
    ("settings", "warpers"),
    [
        ({}, []),
        ({"top_k": 5}, [generation.TopKLogitsWarper(5)]),
        ({"top_p": 0.6}, [generation.TopPLogitsWarper(0.6)]),
        ({"top_p": 0}, [generation.TopKLogitsWarper(1)]),
        ({"min_p": 0.2}, [generation.MinPLogitsWarper(0.2)]),
        (
            {"top_k": 30, "top_p": 0.9, "min_p": 0.05},
            [
                generation.TopKLogitsWarper(30),
                generation.TopPLogitsWarper(0.9),
                generation.MinPLogitsWarper(0.05),
            ],
        ),
    ],
)
def test_draws_follow_the_distribution(tiny, settings, warpers):
    scores = torch.tensor(tiny.logits([5, 6]))[-1:] / 0.4
    chances = generation.LogitsProcessorList(warpers)(None, scores).softmax(-1)[0].numpy()
    draws = 4000
    counts = np.bincount(
        [
            next(tiny.generate([5, 6], max_tokens=1, temperature=0.4, seed=i, **settings)).token
            for i in range(draws)
        ],
        minlength=len(chances),
    )
    assert not counts[chances == 0].any()
    assert (abs(counts - draws * chances) <= 2 + 4.5 * np.sqrt(draws * chances)).all()


def test_without_a_seed_the_draws_differ(tiny):
    first, second = (tiny.generate([5], max_tokens=20, temperature=2) for _ in range(2))
    assert tokens_of(first) != tokens_of(second)


def test_penalties(tiny):
    penalties = {"repetition_penalty": 1.3, "presence_penalty": -1.5, "frequency_penalty": 0.25}
    start = prompt(40)
    tokens = tokens_of(tiny.generate(start, max_tokens=60, ignore_end=True, **penalties))
    for i, row in enumerate(tiny.logits(start + tokens[:-1])[39:]):
        seen = list(set(start + tokens[:i]))
        row[seen] = np.where(row[seen] > 0, row[seen] / 1.3, row[seen] * 1.3)
        counts = np.bincount(tokens[:i], minlength=len(row))
        assert (row + 1.5 * (counts > 0) - 0.25 * counts).argmax() == tokens[i]


@pytest.mark.parametrize(
    ("tokens", "settings", "message"),
    [
        ([], {}, "the prompt is empty"),
        ([5] * 513, {}, "513 tokens, and the context holds 512"),
        ([5] * 512, {}, "fills the whole context"),
        ([512], {}, "token 512 is outside the vocabulary"),
        ([-(2**70)], {}, "outside the vocabulary"),
        ([5], {"max_tokens": 0}, "at least one token"),
        ([5], {"temperature": float("nan")}, "temperature must be"),
        ([5], {"top_p": 2}, "top_p must be"),
        ([5], {"logit_bias": {512: 1}}, "logit_bias"),
    ],
)
def test_a_bad_request(tiny, tokens, settings, message):
    with pytest.raises(ingot.UserError, match=message):
        tiny.generate(tokens, **settings)


def test_logits_that_are_not_finite_end_one_request_and_spoil_no_later_one(tmp_path):
    language_models.save("llama", tmp_path)
    weights = safetensors.numpy.load_file(tmp_path / "model.safetensors")
    weights = {k: x.copy() for k, x in weights.items()}
    weights["model.embed_tokens.weight"][7] = np.nan
    safetensors.numpy.save_file(weights, tmp_path / "model.safetensors")
    model = LanguageModel(tmp_path, context=32, cache_tokens=32)
    good = tokens_of(itertools.islice(model.generate([5, 6], logit_bias={7: -100}), 9))
    with pytest.raises(ingot.Error, match="not finite"):
        list(model.generate([7] * 30))
    assert tokens_of(model.generate([5, 6], max_tokens=9, logit_bias={7: -100})) == good
