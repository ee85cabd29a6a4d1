"""The functions of one tensor that differ from ONNX's only in the case of their names."""

NAMESAKES = (
    *("Abs", "Ceil", "Erf", "Exp", "Floor", "Log", "Reciprocal", "Sqrt"),
    *("Cos", "Sin", "Tan", "Acos", "Asin", "Atan"),
    *("Cosh", "Sinh", "Tanh", "Acosh", "Asinh", "Atanh"),
    *("Mish", "Relu", "Sigmoid", "Softsign"),
)
