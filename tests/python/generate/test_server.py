"""The server, through OpenAI's client and through plain HTTP on loopback."""

import contextlib
import http.client
import json
import time
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

import language_models
from bench.language.serving import TOPICS, ask, metric, server, soak
from ingot.generate import LanguageModel
from processes import mpirun

HELLO = [{"role": "user", "content": "Hello"}]
CHAT = "/v1/chat/completions"


@pytest.fixture(scope="module")
def client(tiny_folder):
    with server(tiny_folder, "--name", "tiny") as client:
        yield client
    assert client.log == "", "no prompt and no traceback"


def connect(client):
    return contextlib.closing(http.client.HTTPConnection("127.0.0.1", client.base_url.port))


def send(client, path, body=None, **headers):
    with connect(client) as connection:
        content = json.dumps(body) if isinstance(body, dict) else body
        connection.request("GET" if body is None else "POST", path, content, headers)
        answer = connection.getresponse()
        return answer.status, json.loads(answer.read())


def await_metric(client, name, wanted):
    deadline = time.monotonic() + 60
    while metric(client, name) != wanted:
        assert time.monotonic() < deadline, name
        time.sleep(0.01)


def test_models_and_health(client):
    assert [x.id for x in client.models.list()] == ["tiny"]
    assert client.models.retrieve("tiny").id == "tiny"
    assert send(client, "/health") == (200, {"status": "ok"})


def test_chat_whole_and_streamed(client, tiny):
    settings = {"max_tokens": 30, "temperature": 0.8, "top_p": 0.9, "seed": 5}
    expected = list(tiny.chat(HELLO, **settings, logprobs=2))
    settings |= {"model": "tiny", "messages": HELLO, "logprobs": True, "top_logprobs": 2}
    whole = client.chat.completions.create(**settings)
    [choice] = whole.choices
    assert choice.message.content == "".join(x.text for x in expected)
    assert (choice.message.role, choice.finish_reason) == ("assistant", expected[-1].finish)
    assert [x.logprob for x in choice.logprobs.content] == [x.logprob for x in expected]
    spelled = b"".join(bytes(x.bytes) for x in choice.logprobs.content)
    assert spelled.decode(errors="replace") == choice.message.content
    assert whole.usage.prompt_tokens == len(tiny.encode_chat(HELLO))
    assert whole.usage.completion_tokens == len(expected)

    settings |= {"stream": True, "stream_options": {"include_usage": True}}
    chunks = list(client.chat.completions.create(**settings))
    parts = [x.choices[0] for x in chunks[:-1]]
    assert "".join(x.delta.content for x in parts) == choice.message.content
    assert [y for x in parts for y in x.logprobs.content] == choice.logprobs.content
    assert (parts[0].delta.role, parts[-1].finish_reason) == ("assistant", choice.finish_reason)
    assert chunks[-1].usage.total_tokens == whole.usage.total_tokens

    again = [
        *HELLO,
        choice.message.model_dump(),
        {"role": "user", "content": [{"type": "text", "text": "a"}]},
    ]
    assert client.chat.completions.create(model="", messages=again, max_completion_tokens=1).choices


def test_completions_of_several_prompts_with_several_choices(client, tiny):
    prompts = ["The", "Licensor"]
    answer = client.completions.create(model="", prompt=prompts, n=2, seed=7)
    expected = [
        list(tiny.generate(x, max_tokens=16, temperature=1, seed=s))
        for x in prompts
        for s in (7, 8)
    ]
    assert [x.text for x in answer.choices] == ["".join(y.text for y in x) for x in expected]
    assert answer.usage.completion_tokens == sum(map(len, expected))


def test_scoring_a_prompt(client, tiny):
    tokens = tiny.encode("The Work is")
    [choice] = client.completions.create(
        model="", prompt=tokens, echo=True, logprobs=1, max_tokens=0
    ).choices
    expected = tiny.generate(tokens, echo=True, logprobs=1, max_tokens=0)
    assert choice.text == "".join(choice.logprobs.tokens) == "The Work is"
    assert choice.logprobs.token_logprobs == [x.logprob for x in expected]


def test_a_stop_string(client):
    settings = {"model": "", "prompt": "The", "temperature": 0, "max_tokens": 40}
    text = client.completions.create(**settings).choices[0].text
    stop = text[20:23]
    chunks = [x.choices[0] for x in client.completions.create(**settings, stop=stop, stream=True)]
    assert "".join(x.text for x in chunks) == text[: text.index(stop)]
    assert chunks[-1].finish_reason == "stop"


def test_eight_at_once_give_what_they_give_alone(client):
    def answer(topic):
        return ask(client, topic * 9, 200, seed=1).choices[0].message.content

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(answer, TOPICS)) == [answer(x) for x in TOPICS]
    assert ask(client, TOPICS[0] * 9, 1).usage.prompt_tokens_details.cached_tokens >= 32


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        (b"{", 400, "JSON"),
        (b"[]", 400, "JSON object"),
        (b"\xff", 400, "JSON"),
        (b"[" * 100_000, 400, "JSON"),
        (b'{"messages": [{"role": "user", "content": "\\ud800"}]}', 400, "JSON"),
        ({}, 400, "messages: Field required"),
        ({"messages": [{"role": "king", "content": ""}]}, 400, "messages.0.role"),
        ({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, 400, "type"),
        ({"messages": [{"role": "user", "content": "x y " * 600}]}, 400, "the context holds 512"),
        ({"messages": [{"role": "user", "content": "x" * 7_000_000}]}, 400, "context of 512"),
        ({"messages": HELLO, "temperature": "1"}, 400, "temperature"),
        ({"messages": HELLO, "max_tokens": 0, "stream": True}, 400, "at least one token"),
        ({"messages": HELLO, "logit_bias": {"512": 1}}, 400, "logit_bias"),
        ({"messages": HELLO, "tools": [{"type": "function"}]}, 400, "tools"),
        ({"messages": HELLO, "response_format": {"type": "json_object"}}, 400, "response_format"),
        ({"messages": HELLO, "chat_template_kwargs": {"tools": 1}}, 400, "tools can't be set"),
        ({"messages": HELLO, "mirostat": 2}, 400, "mirostat is not supported"),
        (b" " * (9 << 20), 413, "8 MiB"),
        (lambda: iter([b" " * (1 << 20)] * 9), 413, "8 MiB"),
    ],
    ids=lambda x: str(x)[:40] if not callable(x) else "chunked",
)
def test_a_bad_request_gets_openais_error(client, body, status, message):
    code, answer = send(client, CHAT, body() if callable(body) else body)
    assert code == status
    assert answer["error"].keys() == {"message", "type", "param", "code"}
    assert message in answer["error"]["message"]


def test_other_routes(client):
    assert send(client, "/v1/nothing")[0] == 404
    assert send(client, CHAT)[0] == 405
    with pytest.raises(openai.BadRequestError, match="no embeddings"):
        client.embeddings.create(model="", input="a")


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:80", "Origin": "http://[::1]:3000"}, 200),
        ({"Host": "example.com"}, 403),
        ({"Host": "127.0.0.1.example.com"}, 403),
        ({"Origin": "https://example.com"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_foreign_hosts_and_origins(client, headers, status):
    assert send(client, "/v1/models", **headers)[0] == status


def test_two_processes_serve(tmp_path):
    language_models.save("qwen2", tmp_path)
    expected = LanguageModel(tmp_path).chat(HELLO, max_tokens=8, ignore_end=True)
    with server(tmp_path, "--threads", 1, launcher=mpirun(2)) as client:
        answer = ask(client, "Hello", 8, temperature=0)
    assert answer.choices[0].message.content == "".join(x.text for x in expected)


def test_a_key(tiny_folder):
    with server(tiny_folder, "--api-key", "secret", key="secret") as client:
        assert client.models.list().data
        for path in ("/v1/models", "/metrics"):
            assert (
                send(client, path)[0] == send(client, path, Authorization="Bearer sécret")[0] == 401
            )
        assert send(client, "/health")[0] == 200


def test_a_full_queue_and_clients_that_leave(tmp_path):
    language_models.save("llama", tmp_path, max_position_embeddings=10**6)
    flags = ["--max-running", 1, "--max-queue", 2, "--context", 200_000, "--no-speculation"]
    with server(tmp_path, *flags) as client:
        with contextlib.ExitStack() as clients:
            for stream in (False, True, False):
                body = json.dumps({"messages": HELLO, "ignore_eos": True, "stream": stream})
                clients.enter_context(connect(client)).request("POST", CHAT, body)
            await_metric(client, "ingot_requests_waiting", 2)
            with pytest.raises(openai.RateLimitError):
                ask(client, "Hello", 1)
        await_metric(client, 'ingot_requests_total.*"499"}', 3)
        await_metric(client, "ingot_kv_cache_used_tokens", 0)
        assert metric(client, "ingot_generated_tokens_total") < 100_000
        assert ask(client, "Hello", 1).choices
    assert client.log == ""


@pytest.mark.parametrize("count", [200, pytest.param(2000, marks=pytest.mark.full)])
def test_many_clients_of_whom_a_third_leave(client, count):
    sizes = soak(client, count, 30)
    assert sizes[-1] < sizes[0] + 10
    await_metric(client, "ingot_kv_cache_used_tokens", 0)
