import numpy as np
import onnx
import pytest

from oarlock._cli.main import main
from onnx_support import assert_close, in_onnxruntime, normal, residual_network

NETWORK = residual_network()


@pytest.fixture(autouse=True)
def saved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(NETWORK, "net.onnx")


def test_run(capsys):
    np.save("image.npy", image := normal(2, 3, 8, 8))
    assert main(["run", "net.onnx", "--input", "image=image.npy", "--output", "out"]) == 0
    assert "logits: float32[2, 10]" in capsys.readouterr().out
    assert_close(np.load("out/output_0.npy"), in_onnxruntime(NETWORK, [image])[0])


def test_explain(capsys):
    assert main(["explain", "net.onnx", "--batch-size", "4"]) == 0
    assert "fused.conv/packed" in capsys.readouterr().out


def test_bench(capsys):
    assert main(["bench", "net.onnx", "--shape", "image=2,3,8,8", "--milliseconds", "1"]) == 0
    assert "image: float32[2, 3, 8, 8]" in capsys.readouterr().out


@pytest.mark.parametrize("command", ["run", "explain", "bench"])
@pytest.mark.parametrize("name", ["absent.onnx", "text.onnx"])
def test_a_bad_file_is_named(command, name, tmp_path, capsys):
    (tmp_path / "text.onnx").write_text("hello")
    assert main([command, name]) != 0
    assert name in capsys.readouterr().err
