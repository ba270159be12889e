class Error(Exception):
    """The base of all that Ingot raises."""

    __module__ = "ingot"


class UserError(Error):
    """The model, an input or the request is at fault."""

    __module__ = "ingot"


class InternalError(Error):
    """A bug in Ingot."""

    __module__ = "ingot"


class InvalidValue(UserError, ValueError):
    """For the mistakes that scripts written for ONNX Runtime catch as a ValueError."""
