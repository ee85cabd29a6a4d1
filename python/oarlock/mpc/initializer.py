"""fluid's initializers serve secret parameters too. docs/mpc.md says how."""

from oarlock.fluid.initializer import NumpyArrayInitializer, Xavier, XavierInitializer

__all__ = ["NumpyArrayInitializer", "Xavier", "XavierInitializer"]
