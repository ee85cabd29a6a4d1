"""The exceptions of oarlock. Each is an `Error`, and also the built-in that fits its cause."""


class Error(Exception):
    """The base of them all; `fluid.core.EnforceNotMet` is the same class."""


class InvalidValueError(Error, ValueError):
    """A name, shape or value that does not fit."""


class InvalidTypeError(Error, TypeError):
    """A dtype, kind of variable or Python type that does not fit."""


class OutOfRangeError(Error, IndexError):
    """An index beyond the end."""


class StateError(Error, RuntimeError):
    """Something that is not there yet: a feed, a parameter's value, a place."""


class UnimplementedError(Error, NotImplementedError):
    """A valid request that this version cannot carry out."""


class OutOfMemoryError(Error, MemoryError):
    """An allocation that failed."""


class CompileError(Error, RuntimeError):
    """A source file that `load_ops` or `load_plugin` could not compile."""


class KernelFault(Error, AssertionError):
    """A kernel that broke its contract, as found by `FLAGS_check_kernels`."""


# In the order of ErrorKind in platform/errors.h.
_BY_KIND = (
    InvalidValueError,
    InvalidTypeError,
    OutOfRangeError,
    StateError,
    UnimplementedError,
    OutOfMemoryError,
    KernelFault,
)
