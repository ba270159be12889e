"""The bodies of requests. A parameter that isn't here is refused, since it would be ignored."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator

_Nothing = Annotated[list[Any], Field(max_length=0)]
_Stop = Annotated[str, Field(max_length=1000)]
Texts = str | list[str] | list[int] | list[list[int]]


def each_text(given: Texts) -> list[Any]:
    """A text is a string, or a list of tokens."""
    return (
        [given] if isinstance(given, str) or (given and isinstance(given[0], int)) else list(given)
    )


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, given: Any) -> Any:
        """Clients send null for what they leave to the server."""
        return (
            {k: x for k, x in given.items() if x is not None} if isinstance(given, dict) else given
        )


class _Body(_Strict):
    # These ask for nothing that changes an answer.
    model: str = ""
    user: str = ""


class StreamOptions(_Strict):
    include_usage: bool = False
    include_obfuscation: Literal[False] = False


class Generation(_Body):
    stream: bool = False
    stream_options: StreamOptions = StreamOptions()
    n: int = Field(1, ge=1, le=128)
    max_tokens: int | None = Field(None, ge=0)
    stop: _Stop | Annotated[list[_Stop], Field(max_length=16)] = []
    seed: int | None = None
    temperature: float = Field(1, ge=0, le=2)
    top_p: float = Field(1, ge=0, le=1)
    presence_penalty: float = Field(0, ge=-2, le=2)
    frequency_penalty: float = Field(0, ge=-2, le=2)
    logit_bias: dict[Annotated[str, Field(pattern=r"^[0-9]{1,9}$")], float] = {}
    # OpenAI lacks these, and other servers have them.
    top_k: int = Field(0, ge=-1)
    min_p: float = Field(0, ge=0, le=1)
    repetition_penalty: float = 1
    ignore_eos: bool = False


class CompletionBody(Generation):
    prompt: Texts
    max_tokens: int | None = Field(16, ge=0)
    logprobs: int | None = Field(None, ge=0, le=20)
    echo: bool = False
    best_of: Literal[1] = 1
    suffix: Literal[""] = ""


class TextPart(_Strict):
    type: Literal["text"]
    text: str


class Message(_Strict):
    role: Literal["system", "developer", "user", "assistant"]
    content: str | list[TextPart]
    name: str = ""
    # An answer that is sent back may have these.
    annotations: _Nothing = []
    tool_calls: _Nothing = []

    def for_template(self) -> dict[str, str]:
        parts = [self.content] if isinstance(self.content, str) else [x.text for x in self.content]
        role = "system" if self.role == "developer" else self.role
        return {"role": role, "content": "\n".join(parts)} | (
            {"name": self.name} if self.name else {}
        )


class ResponseFormat(_Strict):
    type: Literal["text"]


class ChatBody(Generation):
    messages: list[Message] = Field(min_length=1, max_length=10_000)
    max_completion_tokens: int | None = Field(None, ge=1)
    logprobs: bool = False
    top_logprobs: int = Field(0, ge=0, le=20)
    # Switches of the model's template, such as Qwen3's enable_thinking.
    chat_template_kwargs: dict[str, bool | int] = {}
    # These are taken only where they ask for nothing.
    response_format: ResponseFormat | None = None
    tools: _Nothing = []
    tool_choice: Literal["none", "auto"] = "none"
    parallel_tool_calls: bool = True
    modalities: list[Literal["text"]] = []
    store: Literal[False] = False
    service_tier: Literal["auto", "default"] = "auto"
    metadata: dict[str, str] = {}
    safety_identifier: str = ""
    prompt_cache_key: str = ""


class EmbeddingBody(_Body):
    input: Texts
    encoding_format: Literal["float", "base64"] = "float"
    dimensions: int | None = None
