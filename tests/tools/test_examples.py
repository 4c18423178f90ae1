"""The examples, at small sizes. For Fashion-MNIST they get images whose class is a stripe's row."""

import csv
import gzip
import importlib
import os
import pty
import re
import runpy
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import tallow
from tallow.safetensors import load_file, save_file

BUILD = Path(tallow.__file__).parents[2]


def idx(array):
    return struct.pack(f">{1 + array.ndim}I", 0x0800 + array.ndim, *array.shape) + array.tobytes()


@pytest.fixture
def data(tmp_path):
    rng = np.random.default_rng(0)
    for part, count in (("train", 750), ("t10k", 130)):
        labels = rng.integers(0, 10, count, np.uint8)
        images = rng.integers(0, 64, (count, 28, 28), np.uint8)
        images[np.arange(count), 2 * labels + 4] = 255
        (tmp_path / f"{part}-images-idx3-ubyte.gz").write_bytes(gzip.compress(idx(images), 1))
        (tmp_path / f"{part}-labels-idx1-ubyte").write_bytes(idx(labels))
    return tmp_path


@pytest.fixture(params=["c", "python"])
def program(request, root):
    in_python = [sys.executable, root / "examples/fashion_mnist.py"]
    return [BUILD / "fashion_mnist"] if request.param == "c" else in_python


def test_it_learns_and_saves_a_model_that_python_loads(program, data, run, root, monkeypatch):
    result = run(*program, data, data / "model")
    assert (result.returncode, result.stderr) == (0, "")
    *progress, _, last = result.stdout.splitlines()
    assert len(progress) == 16 and re.fullmatch(r"epoch 4/4 100%  loss \S+  \d+ s", progress[-1])
    score = re.fullmatch(r"test accuracy: (\d\.\d{4})", last)[1]
    assert float(score) > 0.9

    monkeypatch.syspath_prepend(root / "examples")
    twin = importlib.import_module("fashion_mnist")
    model = twin.network()
    model.load_state_dict(load_file(data / "model"))
    assert f"{twin.accuracy(model, *twin.load_dataset(data, 't10k')):.4f}" == score
    save_file(model.state_dict(), data / "again")
    assert (data / "again").read_bytes() == (data / "model").read_bytes()


def test_under_autocast_it_learns_other_float32_weights(data, run, root):
    weights = []
    for options in [], ["--autocast"]:
        program = sys.executable, root / "examples/fashion_mnist.py", *options
        assert float(run(*program, data, data / "model", check=True).stdout.split()[-1]) > 0.9
        weights.append(load_file(data / "model")["0.0.weight"].clone())
    assert weights[0].dtype == weights[1].dtype and not weights[0].equal(weights[1])


def test_on_a_terminal_it_draws_a_bar(program, data):
    for name in data.glob("t10k*"):
        (data / name.name.replace("t10k", "train")).write_bytes(name.read_bytes())
    screen, terminal = pty.openpty()
    subprocess.run([*program, data, data / "model"], stdout=terminal, check=True, timeout=300)
    shown = os.read(screen, 4096).decode()
    os.close(screen)
    os.close(terminal)
    assert re.match(r"epoch 1/4 \[#{15}\.{15}\]  50% .* s\repoch 1/4 \[#{30}\] 100%", shown)


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        (lambda path: path.unlink(), "No such file"),
        (lambda path: path.write_bytes(path.read_bytes()[:-9]), "truncated"),
        (lambda path: path.write_bytes(idx(np.zeros(3, np.uint8))), "a label for each"),
    ],
)
def test_bad_data_is_explained_before_any_training(program, data, run, damage, complaint):
    damage(data / "t10k-labels-idx1-ubyte")
    result = run(*program, data, data / "model")
    assert (result.returncode, result.stdout) == (1, "")
    assert complaint in result.stderr and "Traceback" not in result.stderr
    assert not (data / "model").exists()


def test_c_gives_the_predictions_of_a_model_trained_in_python(data, run, root, monkeypatch):
    run(sys.executable, root / "examples/fashion_mnist.py", data, data / "model", check=True)
    # Noise has no class, so the model is unsure and every digit of its answer counts.
    noise = np.random.default_rng(1).integers(0, 160, (130, 28, 28), np.uint8)
    (data / "t10k-images-idx3-ubyte").write_bytes(idx(noise))
    printed = np.loadtxt(run(BUILD / "predict", data / "model", data).stdout.splitlines())

    monkeypatch.syspath_prepend(root / "examples")
    twin = importlib.import_module("fashion_mnist")
    model = twin.network().eval()
    model.load_state_dict(load_file(data / "model"))
    best = model(twin.load_dataset(data, "t10k")[0]).detach().softmax(1).max(1)
    assert printed[:, 0].tolist() == best.indices.tolist() and best.values.min() < 0.9
    np.testing.assert_allclose(printed[:, 1], best.values.numpy(), rtol=0, atol=1e-5)


def test_c_refuses_the_weights_of_another_model(data, run):
    save_file(tallow.nn.Linear(2, 2).state_dict(), data / "model")
    result = run(BUILD / "predict", data / "model", data)
    assert (result.returncode, result.stdout) == (1, "") and "has 'bias'" in result.stderr


def test_the_custom_operator_has_two_right_derivatives_and_learns(run):
    derivatives, learned = run(BUILD / "custom_operator", check=True).stdout.splitlines()
    printed = [float(number) for number in re.findall(r"-?\d\.\d{9}", derivatives)]
    assert printed == pytest.approx([0.5 + np.sin(1) ** 2 / 2, 1 + np.sin(2), 4 * np.cos(2)])
    assert learned == "frequency: wanted 2.50, learned 2.50"


@pytest.fixture
def example(run, root):
    def example(name, *arguments):
        result = run(sys.executable, root / "examples" / name, *arguments)
        assert result.returncode == 0, result.stderr
        return result.stdout

    return example


def score(output):
    return float(output.split()[-1])


def test_the_gan_nears_the_data_while_the_penalty_holds_the_slope(example, data):
    output = example("gan.py", data, data / "sheet.png", "--steps=100", "--width=8")
    slope = float(re.findall(r"slope (\S+)", output)[-1])
    # An untrained generator draws the grey 128, and the data's mean is 39.
    sheet = np.array(Image.open(data / "sheet.png"))
    assert 0.7 < slope < 1.4 and sheet.shape == (224, 224) and abs(sheet.mean() - 39) < 15


def test_the_u_net_tells_the_shapes_apart(example):
    # Finding the shapes but guessing their kind scores 0.56.
    assert score(example("unet.py", "--steps=200", "--width=8")) > 0.75


def test_the_text_network_learns_word_order(example):
    assert score(example("text_cnn.py")) > 0.97


def test_the_text_network_reads_a_file(example, run, root, tmp_path):
    lines = [f"{kind}\tone {kind} in {n}" for n in range(100) for kind in ("cat", "dog", "elk")]
    (tmp_path / "rows").write_text("\n".join(lines))
    assert score(example("text_cnn.py", tmp_path / "rows")) == 1
    (tmp_path / "rows").write_text("\n".join(lines).replace("\t", " "))
    assert (
        "needs a label and a text"
        in run(sys.executable, root / "examples/text_cnn.py", tmp_path / "rows").stderr
    )


SENTENCES = [("good", 'a "fine", fine film'), ("bad", "dull; long\nand slow"), ("bad", "no")] * 3


def read_text_examples(root, path):
    return runpy.run_path(str(root / "examples/text_cnn.py"))["read_examples"](path)


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("titles", [[], [("Label", "Text")], [("verdict", "what_was_said")]])
def test_the_text_network_reads_tables(root, tmp_path, separator, quoting, order, titles):
    with (tmp_path / "rows").open("w", newline="") as file:
        writer = csv.writer(file, delimiter=separator, quoting=quoting)
        writer.writerows(row[::order] for row in titles + SENTENCES)
    expected = [(label, text.split()) for label, text in SENTENCES]
    assert read_text_examples(root, tmp_path / "rows") == expected


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ('a\t"so" good, she said\n' * 5, ['"so"', "good,", "she", "said"]),
        ("id,text,label\n" + "".join(f"{n},so good,a\n" for n in range(5)), ["so", "good"]),
    ],
)
def test_the_text_network_takes_bare_quotes_and_more_columns(root, tmp_path, content, words):
    (tmp_path / "rows").write_text(content)
    assert read_text_examples(root, tmp_path / "rows") == [("a", words)] * 5


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("", "needs a label and a text"),
        ("label,text\n" + "a,b\n" * 4, "has 4 examples"),
        ("a,b\n" * 5 + "a,b, c\n", "line 6: .* 3 fields, but needs 2"),
        ("a,b\n" * 5 + 'a,"b\n', "line 6: .*unexpected end of data"),
        ("1,a,b\n" * 5, "3 columns, so one needs the title"),
        ("a,b c d\n" * 5 + ",e f\n", "'e f' has no label"),
        ("".join(f"{n},text {n}\n" for n in range(9)), "no column holds labels"),
    ],
)
def test_the_text_network_says_why_it_cannot_read_a_table(root, tmp_path, content, complaint):
    (tmp_path / "rows").write_text(content)
    with pytest.raises(ValueError, match=complaint):
        read_text_examples(root, tmp_path / "rows")


def test_the_text_network_reads_utf8_in_any_locale(run, root, tmp_path):
    text = "\ufeff" + "tr\xe8s bon\tUn caf\xe9\u2028noir\r\n" * 5
    (tmp_path / "rows").write_bytes(text.encode())
    code = (
        "import pathlib, runpy, sys; read = runpy.run_path(sys.argv[1])['read_examples'];"
        "print(ascii(read(pathlib.Path(sys.argv[2]))))"
    )
    script = root / "examples/text_cnn.py"
    in_ascii = ("env", "LC_ALL=C", "PYTHONCOERCECLOCALE=0", "PYTHONUTF8=0", sys.executable)
    output = run(*in_ascii, "-c", code, script, tmp_path / "rows").stdout
    assert output.strip() == ascii([("tr\xe8s bon", ["un", "caf\xe9", "noir"])] * 5)
    (tmp_path / "rows").write_text(text, encoding="utf-16")
    assert "must be saved as UTF-8" in run(sys.executable, script, tmp_path / "rows").stderr


@pytest.mark.pretrained
def test_the_pretrained_resnet_is_fine_tuned_on_a_folder(example, tmp_path):
    rng = np.random.default_rng(0)
    for name, axis in ("columns", 0), ("rows", 1):
        (tmp_path / name).mkdir()
        for number in range(20):
            stripes = rng.integers(0, 256, (1, 70, 3), np.uint8).repeat(70, 0).swapaxes(0, axis)
            Image.fromarray(stripes).save(tmp_path / name / f"{number}.jpg")
    output = example("finetune.py", tmp_path, tmp_path / "model", "--epochs=4", "--size=64")
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", output)]
    assert score(output) == 1 and losses[-1] < losses[0] / 2
    assert load_file(tmp_path / "model")["fc.weight"].shape == (2, 512)
