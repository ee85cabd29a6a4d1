"""ONNX models beside ONNX Runtime and OpenVINO."""
