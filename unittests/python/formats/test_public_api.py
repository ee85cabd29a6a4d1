import subprocess
import sys

from tools.shell import ROOT


def test_the_public_api_is_the_one_listed():
    command = [sys.executable, "-m", "tools.public_api"]
    actual = set(subprocess.check_output(command, cwd=ROOT, text=True).splitlines())
    listed = set((ROOT / "docs/public-api.txt").read_text().splitlines())
    assert sorted(listed - actual) == [], (
        "a promise is changed: programs that use it must still run"
    )
    assert sorted(actual - listed) == [], "run `python -m tools.public_api > docs/public-api.txt`"
