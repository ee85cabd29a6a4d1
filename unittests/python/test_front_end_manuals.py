import re
from pathlib import Path

import pytest

from oarlock import turret

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize("page", ["onnx.md", "ngraph.md", "turret.md", "mpc.md"])
def test_the_examples_hold(page, exe, tmp_path, monkeypatch):
    examples, names = re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(), re.DOTALL), {}
    assert examples
    monkeypatch.chdir(tmp_path)
    for example in examples:
        assert "assert" in example
        exec(example, names)


def test_turret_s_page_names_each_layer():
    words = set(re.findall(r"\w+", (DOCS / "turret.md").read_text()))
    assert {name.removesuffix("_v2") for name in turret.layers.__all__ if name.islower()} <= words
