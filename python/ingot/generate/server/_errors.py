"""Errors in OpenAI's form."""

import sys
import traceback
from typing import Any

import pydantic
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse

from ingot._errors import Error, UserError

_TYPES = {401: "authentication_error", 429: "rate_limit_error", 500: "server_error"}


class ApiError(Exception):
    def __init__(
        self, status: int, message: str, parameter: str | None = None, code: str | None = None
    ) -> None:
        super().__init__(message)
        self.status, self.parameter, self.code = status, parameter, code

    @staticmethod
    def of(error: Exception) -> "ApiError":
        if isinstance(error, ApiError):
            return error
        if isinstance(error, HTTPException):
            return ApiError(error.status_code, error.detail)
        if isinstance(error, pydantic.ValidationError):
            return _of_validation(error)
        if isinstance(error, UserError):
            is_long = str(error).startswith("the prompt") and "context" in str(error)
            return ApiError(400, str(error), code="context_length_exceeded" if is_long else None)
        # The message could quote a prompt, so only its place goes into the log.
        place = "".join(traceback.format_tb(error.__traceback__))
        print(f"{place}{type(error).__name__}", file=sys.stderr, flush=True)
        return ApiError(500, str(error) if isinstance(error, Error) else "the server has a bug")

    def body(self) -> dict[str, Any]:
        kind = _TYPES.get(self.status, "invalid_request_error")
        message = str(self).encode(errors="replace").decode()
        return {
            "error": {"message": message, "type": kind, "param": self.parameter, "code": self.code}
        }

    def response(self) -> JSONResponse:
        headers = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}
        return JSONResponse(self.body(), self.status, headers.get(self.status))


def _of_validation(error: pydantic.ValidationError) -> ApiError:
    # Of the forms that a parameter may have, the one that matched furthest says the most.
    worst = max(error.errors(include_url=False, include_input=False), key=lambda x: len(x["loc"]))
    steps = [str(x)[:100] for x in worst["loc"] if "[" not in str(x) and x not in ("str", "int")]
    if not steps:
        return ApiError(400, f"the body must be a JSON object: {worst['msg']}")
    if steps[0] in ("tools", "tool_choice", "response_format"):
        message = f"{steps[0]}: tools and JSON formats are not supported"
        return ApiError(400, message, steps[0], "unsupported_parameter")
    if worst["type"] == "extra_forbidden":
        return ApiError(
            400, f"{'.'.join(steps)} is not supported", steps[0], "unsupported_parameter"
        )
    return ApiError(400, f"{'.'.join(steps)}: {worst['msg']}", steps[0])
