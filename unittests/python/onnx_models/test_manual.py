import re
from pathlib import Path

MANUAL = (Path(__file__).parents[3] / "docs" / "onnx.md").read_text()


def test_the_manual_s_examples_hold(exe, tmp_path, monkeypatch):
    examples, names = re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL), {}
    assert examples
    monkeypatch.chdir(tmp_path)
    for example in examples:
        assert "assert" in example
        exec(example, names)
