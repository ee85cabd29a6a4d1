import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image, ImageColor

from oarlock import fluid
from oarlock._cli import generated_digits, loss_plot
from oarlock._cli.main import main
from oarlock._cli.train import rate_at


@pytest.fixture
def output(tmp_path):
    return tmp_path / "out put"


@pytest.fixture
def train(output):
    def run(*arguments):
        assert main(["train", "--output", str(output), *map(str, arguments)]) == 0
        return json.loads((output / "summary.json").read_text())

    return run


def test_without_data_it_says_so_learns_digits_and_saves_that_model(train, output, capsys):
    summary = train("--epochs", 2, "--batch-size", 64)
    printed = capsys.readouterr()
    assert "Fashion-MNIST could not be had" in printed.out
    assert f"Test accuracy: {summary['test_accuracy']:.4f} on built-in" in printed.out
    assert "epoch 2/2" in printed.err
    assert summary["test_accuracy"] > 0.9
    assert "mkldnn" in summary["places"]["conv2d"]
    assert "mkldnn" in summary["places"]["conv2d_grad"]

    program = fluid.Program.parse_from_string((output / "model/__model__").read_bytes())
    executor, test = fluid.Executor(), generated_digits.generate().test
    with fluid.scope_guard(fluid.core.Scope()):
        fluid.io.load_persistables(executor, str(output / "model"), program)
        feed = {"image": test.images[:, None].astype("float32") / 255}
        (logits,) = executor.run(program, feed, [summary["logits"]])
    assert np.mean(logits.argmax(1) == test.labels) == pytest.approx(
        summary["test_accuracy"], abs=0.0011
    )


def test_a_seed_fixes_the_run_and_a_short_last_batch_counts(train, folder):
    first, again, other = (
        train("--data", folder, "--batch-size", 10, "--seed", seed)["losses"] for seed in (3, 3, 4)
    )
    assert len(first) == 3 * 3
    assert first == again != other


def test_bfloat16_rounds_the_same_run(train, folder):
    wide, narrow = (train("--data", folder, *flag)["losses"] for flag in ([], ["--bfloat16"]))
    assert narrow != wide and narrow[0] == pytest.approx(wide[0], rel=0.01)


def test_a_truncated_file_ends_the_command_without_a_traceback(folder, output):
    path = folder / "train-images-idx3-ubyte.gz"
    path.write_bytes(path.read_bytes()[:1000])
    command = [sys.executable, "-m", "oarlock", "train", "--data", folder, "--output", output]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr.startswith(f"oarlock: error: {path}: expected")
    assert done.stderr.count("\n") == 1
    assert not output.exists()


def test_an_unusable_output_is_found_before_training(folder, output, capsys):
    output.write_text("mine")
    assert main(["train", "--data", str(folder), "--output", str(output)]) == 1
    assert capsys.readouterr().err.startswith(f"oarlock: error: {output}")
    assert output.read_text() == "mine"


def test_a_run_that_diverges_saves_nothing(folder, output, capsys):
    arguments = ["--data", str(folder), "--output", str(output), "--learning-rate", "1e37"]
    assert main(["train", *arguments]) == 1
    assert "try a --learning-rate below" in capsys.readouterr().err
    assert [path for path in output.rglob("*") if path.is_file()] == []


@pytest.mark.parametrize(
    "flag", ["--epochs=0", "--batch-size=1.5", "--learning-rate=nan", "--seed=0", "--threads=-1"]
)
def test_bad_numbers_are_refused(flag, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["train", flag])
    name, value = flag.split("=")
    message = capsys.readouterr().err
    assert f"{name}: expected a positive" in message
    assert f"but got '{value}'" in message


def test_the_rate_rises_and_then_falls():
    rates = [rate_at(step, 1000, 2.0) for step in range(1000)]
    assert np.argmax(rates) == 49
    assert max(rates) == pytest.approx(2.0, rel=0.01)
    assert 0 < rates[-1] < 1e-4


def test_the_curve_falls_where_the_loss_does(tmp_path):
    loss_plot.save_loss_curve([2.0] * 100 + [0.5] * 100, "title", tmp_path / "loss.png")
    with Image.open(tmp_path / "loss.png") as image:
        pixels = np.asarray(image).astype(int)
    distance = np.abs(pixels - ImageColor.getrgb(loss_plot.AVERAGE)).sum(axis=2)
    height = loss_plot.BOTTOM - loss_plot.TOP
    assert distance[:, 200].argmin() == pytest.approx(loss_plot.TOP, abs=2)
    assert distance[:, 600].argmin() == pytest.approx(loss_plot.BOTTOM - height / 4, abs=2)


@pytest.mark.parametrize("losses", [[0.0], [1e30, 1e-30]])
def test_odd_losses_still_give_a_picture(tmp_path, losses):
    loss_plot.save_loss_curve(losses, "title", tmp_path / "loss.png")
    with Image.open(tmp_path / "loss.png") as image:
        assert image.size == (loss_plot.WIDTH, loss_plot.HEIGHT)
