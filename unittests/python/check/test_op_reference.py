import subprocess
import sys
from pathlib import Path

PAGE = Path(__file__).parents[3] / "docs" / "op-reference.md"


def test_the_page_is_what_the_registry_says():
    command = [sys.executable, "-m", "oarlock", "ops", "--markdown"]
    generated = subprocess.run(command, capture_output=True, check=True).stdout
    assert generated == PAGE.read_bytes(), f"run: oarlock ops --markdown > {PAGE}"
