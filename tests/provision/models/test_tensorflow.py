"""Models from the real TensorFlow, deployed or converted, against TensorFlow's own outputs."""

import re

import numpy as np
import pytest
from PIL import Image

from edgectl.common.errors import InputError, RefusedError
from edgectl.common.interaction import Progress
from edgectl.deployment.preparation import prepare
from edgectl.models.conversion import convert
from edgectl.models.inspection import inspect
from edgectl.models.options import ConversionOptions, ModelOptions
from edgectl.models.processing.options import ProcessingOptions
from edgectl.models.runnable import make_runnable
from tests.provision.models.running import run_tflite
from tests.support.models import DIGITS_DATA

pytestmark = [pytest.mark.full, pytest.mark.timeout(3600)]


def assert_matches(outputs, recorded, tolerance=1e-4):
    with np.load(recorded) as data:
        expected = {key.removeprefix("expected_"): data[key] for key in data if "expected" in key}
    assert outputs.keys() == expected.keys()
    for name, wanted in expected.items():
        np.testing.assert_allclose(outputs[name], wanted, atol=tolerance, strict=True)


def inputs_in(recorded):
    with np.load(recorded) as data:
        return {key: data[key] for key in data if "expected" not in key}


@pytest.mark.parametrize(
    ("name", "tolerance"),
    [
        ("png_mobilenet", 1e-3),
        ("mapped_mobilenet", 1e-3),
        ("pinned_grey", 1e-4),
        ("jpeg_pixels", 8),  # of 255: TensorFlow trades accuracy for speed
        ("first_of_batch", 1e-4),
        ("mapped_lists", 1e-4),
        ("old_style", 1e-3),
        ("as_floats", 1e-4),
    ],
)
def test_decoding_is_cut_out_and_the_answers_stay(tensorflow_models, served, name, tolerance):
    prepared = prepare(tensorflow_models / f"{name}.tflite")
    assert prepared.runnable.original.flex_ops
    assert not prepared.runnable.description.flex_ops
    recorded = tensorflow_models / f"{name}.npz"
    outputs, spec = served(prepared, inputs_in(recorded))
    assert (spec.runtime, spec.environment) == ("tflite-runtime", None)
    assert_matches(outputs, recorded, tolerance)


@pytest.mark.parametrize("name", ["flex_middle", "reads_its_bytes"])
def test_other_flex_ops_get_tensorflow(tensorflow_models, served, name):
    recorded = tensorflow_models / f"{name}.npz"
    prepared = prepare(tensorflow_models / f"{name}.tflite")
    outputs, spec = served(prepared, inputs_in(recorded), on_local=True)
    assert spec.runtime == "tensorflow"
    assert_matches(outputs, recorded)


@pytest.mark.emulator
def test_a_flex_op_in_the_middle_runs_on_aarch64(tensorflow_models, provisioned_board, tmp_path):
    recorded = tensorflow_models / "flex_middle.npz"
    np.savez(tmp_path / "in.npz", **inputs_in(recorded))
    edgectl = provisioned_board.edgectl
    deployed = edgectl(
        "deploy", "model", tensorflow_models / "flex_middle.tflite", "--json", timeout=3000
    )
    assert deployed.device["verified"] == "matched"
    assert "on the board" in deployed.stderr  # the size, said before it is sent
    edgectl("predict", "flex_middle", tmp_path / "in.npz", "--out", tmp_path / "out.npz")
    edgectl("remove", "flex_middle", "--yes")
    assert_matches(dict(np.load(tmp_path / "out.npz")), recorded)


@pytest.mark.parametrize(
    ("file", "recorded", "name"),
    [
        ("keras3.keras", "keras3", "keras3"),
        ("keras3.h5", "keras3", "keras3"),
        ("keras2.keras", "keras2", "keras2"),
        ("keras2.h5", "keras2", "keras2"),
        ("served/1", "keras2", "served"),
        ("frozen.pb", "keras2", "frozen"),
        ("two_inputs.keras", "two_inputs", "two_inputs"),
        ("version1/saved_model.pb", "version1", "version1"),
        ("png_mobilenet", "png_mobilenet", "png_mobilenet"),
    ],
)
def test_each_training_format_deploys(tensorflow_models, served, file, recorded, name):
    prepared = prepare(tensorflow_models / file)
    assert prepared.name == name
    # A deep network's rounding depends on the processor, and can just pass for a difference.
    assert re.search(r"outputs (match the original's|differ .* by 0\.00\d+%)", prepared.notes[0])
    recorded = tensorflow_models / f"{recorded}.npz"
    assert_matches(served(prepared, inputs_in(recorded))[0], recorded, 1e-3)


def test_flex_ops_stay_only_when_allowed(tensorflow_models, tmp_path):
    source, target = tensorflow_models / "flex_middle", tmp_path / "out.tflite"
    with pytest.raises(InputError, match=r"FlexErf.*--allow-flex"):
        prepare(source)
    with pytest.raises(InputError, match=r"FlexErf.*--allow-flex"):
        convert(source, target)
    assert not target.exists()
    assert convert(source, target, ConversionOptions(allow_flex=True)).flex_ops == ("FlexErf",)


def test_a_recurrent_network_needs_no_flex_ops_with_a_batch_of_one(tensorflow_models, served):
    source, recorded = tensorflow_models / "recurrent.keras", tensorflow_models / "recurrent.npz"
    with pytest.raises(InputError, match="Try a batch of 1 with --input-shape"):
        prepare(source)
    options = ModelOptions(conversion=ConversionOptions(input_shapes=("1,5,3",)))
    assert_matches(served(prepare(source, options), inputs_in(recorded))[0], recorded)


def test_every_signature_is_kept(tensorflow_models):
    runnable = make_runnable(tensorflow_models / "two", ConversionOptions(), Progress())
    assert set(inspect(runnable).signatures) == {"serving_default", "both"}


@pytest.mark.parametrize(
    ("options", "stored_as"),
    [
        (ConversionOptions(quantize="fp16"), "float16"),
        (ConversionOptions(quantize="int8"), "int8"),
        (ConversionOptions(quantize="int8", calibrate=DIGITS_DATA), "int8"),
    ],
)
def test_a_quantised_model_keeps_its_accuracy(tensorflow_models, served, options, stored_as):
    prepared = prepare(tensorflow_models / "keras3.keras", ModelOptions(conversion=options))
    assert next(iter(prepared.runnable.description.weights)) == stored_as
    data = np.load(DIGITS_DATA)
    scores = served(prepared, {"image": data["x"]})[0]["scores"]
    assert np.mean(scores.argmax(1) == data["y"]) > 0.9


def test_pictures_calibrate_with_the_given_scaling(tensorflow_models, tmp_path):
    data = np.load(DIGITS_DATA)
    for number, (image, label) in enumerate(zip(data["x"][:60], data["y"], strict=False)):
        (folder := tmp_path / "data" / str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.uint8(image[..., 0] * 100)).save(folder / f"{number}.png")
    options = ConversionOptions(quantize="int8", calibrate=tmp_path / "data")
    scaling = ProcessingOptions(mean=(0,), std=(100,))
    target = tmp_path / "out.tflite"
    converted = convert(tensorflow_models / "keras3.keras", target, options, None, scaling)
    assert "calibrated on 60 samples" in converted.changes[0]
    assert np.mean(run_tflite(target.read_bytes(), data["x"])[0].argmax(1) == data["y"]) > 0.9


def test_a_conversion_that_changes_the_answers_is_refused(tensorflow_models, tmp_path):
    source, target = tensorflow_models / "padded_boxes", tmp_path / "out.tflite"
    with pytest.raises(RefusedError, match=r"'y' has the shape \[50\].*--no-check"):
        convert(source, target)
    assert "not compared" in convert(source, target, ConversionOptions(check=False)).changes[0]


def test_a_shape_that_the_graph_lacks_is_asked_for(tensorflow_models, tmp_path):
    source, target = tensorflow_models / "shapeless.pb", tmp_path / "out.tflite"
    with pytest.raises(InputError, match="--input-shape image="):
        convert(source, target)
    options = ConversionOptions(input_shapes=("1x8x8x1",), outputs=("scores",))
    assert convert(source, target, options).inputs[0].shape == (1, 8, 8, 1)


@pytest.mark.parametrize(
    ("file", "words"),
    [
        ("with_code.keras", "Lambda layer"),
        ("unsigned", "no signature"),
        ("weights.h5", "HDF5 checkpoint"),
        ("checkpoints", "TensorFlow checkpoint"),
        ("checkpoints/model.ckpt", "TensorFlow checkpoint"),
        ("checkpoints/model.ckpt.index", "TensorFlow checkpoint"),
        ("served", "Did you mean .*served/1"),
    ],
)
def test_what_cannot_be_converted_is_named(tensorflow_models, file, words):
    with pytest.raises(InputError, match=words):
        prepare(tensorflow_models / file)


@pytest.mark.parametrize("file", ["frozen.pb", "keras3.h5", "keras3.keras"])
def test_a_truncated_file_is_named(tensorflow_models, tmp_path, file):
    content = (tensorflow_models / file).read_bytes()
    (tmp_path / file).write_bytes(content[: len(content) // 2])
    with pytest.raises(InputError, match="truncated or corrupted"):
        prepare(tmp_path / file)


def test_keras_converts_to_onnx_under_its_own_names(tensorflow_models, served, tmp_path):
    converted = convert(tensorflow_models / "keras3.keras", tmp_path / "out.onnx")
    assert (converted.format, converted.inputs[0].shape) == ("onnx", (-1, 8, 8, 1))
    recorded = tensorflow_models / "keras3.npz"
    outputs, _ = served(prepare(tmp_path / "out.onnx"), inputs_in(recorded), on_local=True)
    assert_matches(outputs, recorded)


@pytest.mark.parametrize("name", ["face_landmark_with_attention", "selfie_segmentation"])
def test_lowered_models_convert_to_onnx(mediapipe_models, tmp_path, name):
    converted = convert(mediapipe_models[name], tmp_path / "out.onnx")
    assert not converted.custom_ops
    assert "not compared" not in converted.changes[-1]
