"""nGraph's exceptions. Each is an `oarlock.Error`."""

from oarlock.errors import Error

__all__ = ["NgraphError", "NgraphTypeError", "UserInputError"]


class NgraphError(Error):
    """The base of them all."""


class UserInputError(NgraphError):
    """A value that does not fit a parameter."""


class NgraphTypeError(NgraphError, TypeError):
    """An argument of the wrong Python type."""
