"""What stands for a name of Paddle's that oarlock lacks: it can be passed around, but not used."""

import unittest
from typing import Any, NoReturn

# What pytest, inspect, mock, IPython and ctypes look for on any object that they meet.
_PROBE_PREFIXES = ("_pytest", "pytest", "_is_coroutine", "_mock", "_ipython", "_repr_")
_PROBES = ("_partialmethod", "_fields", "_is_protocol", "_type_")

_BINARY = "add sub mul matmul truediv floordiv mod divmod pow lshift rshift and or xor"
_USES = (
    "call bool eq ne lt le gt ge hash len iter next reversed contains getitem setitem delitem "
    "int float complex index round trunc floor ceil neg pos abs invert bytes fspath "
    "enter exit await instancecheck subclasscheck setattr delattr array array_ufunc array_function"
)
_EAGER_WORDS = ("dygraph", "eager", "disable_static", "to_tensor", "_C_ops")


class MissingNameError(NotImplementedError):
    """A name that oarlock lacks was used.

    It is no `oarlock.Error`, so that a test which expects `core.EnforceNotMet` cannot pass by it.
    """


def is_probe(name: str) -> bool:
    is_special = name.startswith("__") and name.endswith("__")
    return is_special or name in _PROBES or name.startswith(_PROBE_PREFIXES)


class Missing:
    """`absent_file` is the test file that should have defined the name, if it is of one."""

    __slots__ = ("__absent_file", "__name")
    __name: str
    __absent_file: str | None

    def __init__(self, name: str, absent_file: str | None = None) -> None:
        object.__setattr__(self, "_Missing__name", name)
        object.__setattr__(self, "_Missing__absent_file", absent_file)

    def __repr__(self) -> str:
        return f"<{self.__name}, which oarlock lacks>"

    def __getattr__(self, name: str) -> "Missing":
        if is_probe(name):
            raise AttributeError(f"{self!r} has no attribute {name!r}")
        return Missing(f"{self.__name}.{name}", self.__absent_file)

    def __reduce__(self) -> tuple[Any, ...]:
        return Missing, (self.__name, self.__absent_file)

    def __mro_entries__(self, _bases: tuple[object, ...]) -> tuple[type]:
        def refuse(*_arguments: object, **_keywords: object) -> NoReturn:
            self.__refuse()

        name = self.__name.rpartition(".")[2]
        if self.__absent_file is None:
            return (type(name, (), {"__new__": refuse}),)
        # On a plain base, the tests that the class was to inherit would vanish without a word.
        members = {"setUpClass": classmethod(refuse), "test_inherited": refuse}
        return (type(name, (unittest.TestCase,), members),)

    def __refuse(self, *_arguments: object, **_keywords: object) -> NoReturn:
        name = self.__name
        if self.__absent_file is not None:
            reason = f"oarlock does not ship {self.__absent_file}; put it beside or above the test"
        elif any(word in name for word in _EAGER_WORDS):
            reason = "oarlock runs static programs, and has no dygraph or eager mode"
        else:
            reason = "oarlock does not have this part of Paddle's API"
        raise MissingNameError(f"{name} cannot be used: {reason}")


for _use in (*_USES.split(), *_BINARY.split(), *(f"r{name}" for name in _BINARY.split())):
    setattr(Missing, f"__{_use}__", vars(Missing)["_Missing__refuse"])
