import subprocess
import sys
from pathlib import Path

import pytest

# The score on each example's last line, which is far above that of guessing.
LEAST_SCORES = {
    "regression": 0.4,
    "resnet": 0.95,
    "word2vec": 0.15,
    "recommender": 0.9,
    "lstm_classifier": 0.75,
    "crf_tagger": 0.5,
    "translation": 0.5,
    "dcgan": 0.5,
    "transformer": 0.35,
    "ngraph_classifier": 0.9,
    "turret_engine": 0.9,
}


@pytest.mark.parametrize("name", LEAST_SCORES)
def test_it_scores(name, tmp_path):
    script = Path(__file__).parents[2] / "examples" / f"{name}.py"
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert float(done.stdout.split()[-1]) > LEAST_SCORES[name]
