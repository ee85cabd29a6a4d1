"""A short seeded run of each target of `./dev fuzz`, and proof that the runner sees faults."""

import os
import subprocess
import sys
import time

import pytest

from oarlock.errors import InvalidValueError
from tools.fuzz import running
from tools.fuzz.targets import TARGETS
from tools.shell import ROOT


@pytest.mark.parametrize("name", TARGETS)
def test_there_are_only_results_and_refusals(name):
    cases = 4000 if name == "ops" else 300
    command = [sys.executable, "-m", "tools.fuzz", name, "--cases", str(cases)]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    taken = int(done.stdout.split()[3].replace(",", ""))
    assert 0 < taken < cases


def refuse(text):
    raise InvalidValueError(text)


def without_naming(folder):
    with running.naming(folder):
        refuse("it is damaged")


@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        (lambda folder: os.abort(), "a crash with status -6"),
        (lambda folder: time.sleep(60), "a hang"),
        (lambda folder: {}["key"], "KeyError"),
        (without_naming, "AssertionError"),
    ],
)
def test_the_runner_reports_a_fault_and_goes_on(monkeypatch, fault, kind):
    monkeypatch.setattr(running, "_HANG_SECONDS", 1.5 if kind == "a hang" else 60)
    chosen = running.Random("0 2").random()

    def target(folder):
        return lambda random: fault(folder) if random.random() == chosen else refuse("no")

    report = running.fuzz(target, seed=0, cases=5)
    ((found, (index, _)),) = report.findings.items()
    assert (report.cases, index) == (5, 2) and found.startswith(kind)
