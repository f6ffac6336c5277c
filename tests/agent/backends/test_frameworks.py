"""Deployed models against the frameworks that made them, and under the Pythons of old boards."""

import subprocess
import sys

import numpy as np
import pytest

from edgectl.common.cache import cached, content_key
from edgectl.common.interaction import Progress
from edgectl.models import converter
from edgectl.runtime.host import host_environment
from tests.support.models import CNTK_SAMPLES, REPOSITORY
from tests.support.predicting import onnx_model

pytestmark = [pytest.mark.full, pytest.mark.timeout(1800)]

ORACLES = REPOSITORY / "tests/oracles"
PYTORCH = ["torch==2.13.0", "transformers==4.57.6", "onnx==1.24.0", "pillow==13.0.0"]
# What there is for the Python 3.5 of JetPack 3.
OF_PYTHON_3_5 = ["onnxruntime==1.6.0", "tensorflow==1.15.4", "h5py==2.10.0", "numpy==1.18.5"]
SAVE_WITH_TENSORFLOW_1 = """
import tensorflow as tf
x = tf.placeholder(tf.float32, [None, 2])
y = x * tf.Variable(-1.0)
with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    tf.saved_model.simple_save(session, "saved", {"x": x}, {"y": y})
"""


@pytest.fixture
def predict(edgectl, tmp_path):
    def run(name, source, *flags):
        result = edgectl("predict", name, source, "--out", tmp_path / "out.npz", "--json", *flags)
        return result.device, dict(np.load(tmp_path / "out.npz"))

    return run


@pytest.fixture(scope="module")
def tensorflow_python():
    return host_environment(converter.LOCK, Progress())


@pytest.fixture(scope="module")
def made(tmp_path_factory, tensorflow_python):
    folder = tmp_path_factory.mktemp("tensorflow")
    subprocess.run([tensorflow_python, ORACLES / "tensorflow_dynamic.py", folder], check=True)
    return folder


@pytest.fixture(scope="module")
def old_python():
    def fill(folder):
        conda = ["micromamba", "create", "-qy", "-c", "conda-forge", "-p", folder / "3.5"]
        subprocess.run([*conda, "python=3.5"], check=True)
        pip = [folder / "3.5/bin/python", "-m", "pip", "install", "-q"]
        subprocess.run([*pip, "pip==20.3.4"], check=True)
        subprocess.run([*pip, "--prefer-binary", *OF_PYTHON_3_5], check=True)

    return cached("tests", content_key(OF_PYTHON_3_5), fill) / "3.5/bin/python"


@pytest.fixture(scope="module")
def resnet(tmp_path_factory, photographs):
    def fill(folder):
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin/python", "-m", "pip", "install", "-q", *PYTORCH], check=True)

    python = cached("tests", content_key(PYTORCH), fill) / "bin/python"
    folder = tmp_path_factory.mktemp("resnet")
    script = ORACLES / "pytorch_classifier.py"
    subprocess.run([python, script, folder, *photographs.values()], check=True)
    return folder


def test_an_onnx_classifier_matches_pytorch(edgectl, predict, resnet, photographs, tmp_path):
    # The preset rounds a crop's corner as torchvision does, and the oracle as transformers does.
    (crop := tmp_path / "crop.toml").write_text('resize = "crop"\ncrop_fraction = 0.875\n')
    flags = ["--processing", crop, "--pixels", "imagenet", "--interpolation", "bicubic"]
    edgectl("deploy", "model", resnet / "resnet.onnx", "--labels", resnet / "config.json", *flags)
    with np.load(resnet / "expected.npz") as archive:
        expected = dict(archive)
    np.save(tmp_path / "pixels.npy", expected["pixels"])

    result, outputs = predict("resnet", tmp_path / "pixels.npy")
    assert result["ran_on"].startswith("cpu (onnxruntime")
    np.testing.assert_allclose(outputs["logits"], expected["logits"], atol=1e-4)

    best = {}
    for (name, photograph), logits in zip(photographs.items(), expected["logits"], strict=True):
        best[name] = predict("resnet", photograph)[0]["labels"][0]
        scores = np.exp(logits) / np.exp(logits).sum()
        assert best[name]["index"] == scores.argmax()
        assert best[name]["score"] == pytest.approx(scores.max(), abs=0.005)
    assert "cat" in best["cat"]["label"]


@pytest.mark.parametrize("model", ["converted.tflite", "saved"])
def test_suppression_and_strings_match_tensorflow(
    edgectl, predict, made, tensorflow_python, tmp_path, model
):
    flags = ["--python", tensorflow_python] if model == "saved" else []
    edgectl("deploy", "model", made / model, "--name", "m", *flags)
    for case in ("many", "none", "few"):
        _, outputs = predict("m", made / f"{case}.in.npz")
        expected = np.load(made / f"{case}.out.npz")["kept"]
        np.testing.assert_array_equal(outputs["kept"], expected, strict=True)
    (tmp_path / "words.json").write_text('{"words": ["a", "", "é"]}')
    result, _ = predict("m", tmp_path / "words.json", "--signature", "reverse")
    assert result["outputs"] == {"reversed": ["é", "", "a"]}


@pytest.mark.parametrize("suffix", ["keras", "h5", "pb"])
def test_tensorflow_serves_its_own_files(edgectl, predict, made, tensorflow_python, suffix):
    edgectl("deploy", "model", made / f"network.{suffix}", "--python", tensorflow_python)
    result, outputs = predict("network", made / "network.in.npz")
    assert result["ran_on"].startswith("cpu (tensorflow 2.")
    np.testing.assert_allclose(*outputs.values(), np.load(made / "network.out.npz")["y"], atol=1e-6)


def test_python_3_5_serves_onnx_and_tensorflow_1(edgectl, predict, old_python, tmp_path):
    onnx_model(tmp_path / "g.onnx", "g (float[N, 2] x) => (float[N, 2] y) { y = Neg(x) }")
    subprocess.run([old_python, "-c", SAVE_WITH_TENSORFLOW_1], cwd=tmp_path, check=True)
    (tmp_path / "x.json").write_text("[[1, 2], [3, 4]]")
    for model, runtime in [
        ("g.onnx", "onnxruntime 1.6.0, 1 thread"),
        ("saved", "tensorflow 1.15.4"),
    ]:
        deploy = ["deploy", "model", tmp_path / model, "--name", "m", "--python", old_python]
        edgectl(*deploy)
        assert (
            edgectl(*deploy, "--accelerator", "gpu", "--json", expect=3).error["code"] == "no_gpu"
        )
        result, _ = predict("m", tmp_path / "x.json")
        assert result["ran_on"] == f"cpu ({runtime}) under Python 3.5"
        assert result["outputs"] == {"y": [[-1, -2], [-3, -4]]}


@pytest.mark.parametrize("model", ["conv.v2", "conv.train.v2", "one_hidden.train.v1"])
def test_cntk_serves_under_python_3_6(edgectl, predict, cntk_python, tmp_path, model):
    sample = np.load(CNTK_SAMPLES / f"{model.split('.')[0]}.npz")
    np.save(tmp_path / "x.npy", sample["x"])
    edgectl("deploy", "model", CNTK_SAMPLES / f"{model}.model", "--python", cntk_python)
    result, outputs = predict(model, tmp_path / "x.npy")
    assert result["ran_on"] == "cpu (cntk 2.7) under Python 3.6"
    np.testing.assert_allclose(*outputs.values(), sample["y"], atol=1e-5)
