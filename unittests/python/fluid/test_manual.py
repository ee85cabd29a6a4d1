import re
from pathlib import Path

import pytest

MANUAL = (Path(__file__).parents[3] / "docs" / "python.md").read_text()
EXAMPLES = re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)


@pytest.mark.parametrize("index", range(3))
def test_the_manual_s_examples_hold(exe, tmp_path, monkeypatch, index):
    assert len(EXAMPLES) == 3 and "assert" in EXAMPLES[index]
    monkeypatch.chdir(tmp_path)
    exec(EXAMPLES[index], {})
