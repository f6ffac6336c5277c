import random
import subprocess

import numpy as np
import pytest

from edgectl.common.interaction import Progress
from edgectl.models.processing import files
from edgectl.models.processing.metadata import read_metadata
from edgectl.models.processing.options import ProcessingOptions
from edgectl.models.processing.resolution import resolve
from edgectl_agent.wire.processing import Anchors, Detector, Processing
from tests.support.models import REPOSITORY, colour_model, new_graph, saved
from tests.support.predicting import failure, load, post_processing_model


def resolved(path, **options):
    return resolve(path, load(path).signature, ProcessingOptions(**options), Progress())


@pytest.fixture
def model(tmp_path):
    return colour_model(tmp_path / "colour.tflite")


@pytest.fixture(scope="module")
def with_metadata(tmp_path_factory, mediapipe_python):
    """A classifier and a detector, as MediaPipe's Model Maker would leave them."""
    folder = tmp_path_factory.mktemp("metadata")
    graph = new_graph()
    colours = graph.input("image", (1, 8, 8, 3)).reduce("MEAN", 1, 2).reshape((1, 1, 3))
    scores = graph.concatenate([colours, colours], axis=1)
    graph.output("scores", scores)
    graph.output("boxes", scores.gather([0, 1, 2, 0], axis=2))
    paths = [colour_model(folder / "colour.tflite"), saved(graph, folder / "detector.tflite")]
    script = REPOSITORY / "tests/oracles/mediapipe_metadata.py"
    subprocess.run([mediapipe_python, script, *paths], check=True)
    return paths


def test_a_model_with_nothing_said_of_it_gets_no_scaling(model):
    assert resolved(model) == Processing(unknown=("pixels",), sampling="draft")
    assert read_metadata(model) is None


@pytest.mark.parametrize(
    ("stated", "sampling"),
    [
        ({"pixels": "0..1"}, "draft"),
        ({"pixels": "imagenet"}, "antialiased"),
        ({"pixels": "0..1", "resize": "stretch"}, "antialiased"),
        ({"pixels": "0..1", "interpolation": "bilinear"}, "antialiased"),
        ({"processing": "imagenet"}, "antialiased"),
    ],
)
def test_jpegs_are_drafted_only_where_no_pipeline_is_known(model, stated, sampling):
    assert resolved(model, **stated).sampling == sampling


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("colour.edgectl.toml", 'sampling = "antialiased"'),
        ("preprocessor_config.json", '{"image_mean": 0.5, "image_std": 0.5, "size": 8}'),
    ],
)
def test_a_file_beside_the_model_has_jpegs_decoded_whole(model, name, text):
    model.with_name(name).write_text(text)
    assert resolved(model).sampling == "antialiased"


def test_tflite_metadata(with_metadata):
    classifier, detector = with_metadata
    labels = ("red", "green", "blue")
    assert resolved(classifier) == Processing(
        mean=(1, 2, 3), std=(4.1,) * 3, labels=labels, sampling="draft"
    )
    assert resolved(classifier, processing="none") == Processing(
        unknown=("pixels",), sampling="draft"
    )
    assert read_metadata(classifier).files == ("labels.txt",)
    anchors = Anchors(boxes=((0.25, 0.5, 0.125, 1), (0.75, 0.5, 0.5, 0.5)))
    expected = Detector(decoder="ssd", anchors=anchors, box_scale=(1, 2, 3, 4))
    assert (resolved(detector).detector, resolved(detector).labels) == (expected, labels)
    assert resolved(detector).sampling == "antialiased"


def test_damaged_metadata_costs_only_itself(with_metadata, tmp_path):
    seeded, original, path = random.Random(0), with_metadata[1].read_bytes(), tmp_path / "m.tflite"
    names = set()
    for _ in range(400):
        data = bytearray(original)
        for _ in range(8):
            data[seeded.randrange(8, len(data))] = seeded.choice([0, 1, 127, 255])
        path.write_bytes(data)
        names.add(getattr(read_metadata(path), "name", None))
    assert names >= {"ObjectDetector", None}


def test_all_of_mediapipes_models_resolve(mediapipe_models):
    found = {
        name: resolve(path, None, ProcessingOptions(), Progress())
        for name, path in mediapipe_models.items()
    }
    detectors = [name for name, processing in found.items() if processing.detector]
    assert detectors == [name for name in mediapipe_models if "detection" in name]
    for name in detectors:  # Their anchors have to be as many as the model's boxes.
        assert resolved(mediapipe_models[name]).detector.anchors == found[name].detector.anchors


def test_flags_beat_the_file_beside_the_model_which_beats_its_metadata(with_metadata, tmp_path):
    model = tmp_path / "colour.tflite"
    model.write_bytes(with_metadata[0].read_bytes())
    (tmp_path / "names.txt").write_text("r\ng\nb\n")
    text = 'Channel-Order = "BGR"\r\nstd = 2\r\nresize = "crop"\r\nlabels = "names.txt"\r\n'
    (tmp_path / "colour.edgectl.toml").write_text(text, "utf-8-sig")
    assert resolved(model, resize="letterbox") == Processing(
        resize="letterbox", channel_order="bgr", mean=(1, 2, 3), std=(2,), labels=("r", "g", "b")
    )


def test_anchors_may_be_in_a_file_of_their_own(tmp_path):
    (tmp_path / "anchors.csv").write_text("y,x,h,w,note\n0.5, 0.5, 1, 1,\n\n0,2;0,1;4e-1;0,3;a\n")
    (tmp_path / "p.toml").write_text('detector = { decoder = "ssd", anchors = "anchors.csv" }')
    anchors = files.read_settings(tmp_path / "p.toml")["detector"]["anchors"]
    assert anchors == {"boxes": [[0.5, 0.5, 1, 1], [0.1, 0.2, 0.3, 0.4]]}


@pytest.mark.parametrize(
    ("text", "code", "words"),
    [
        ("maen = 1", "bad_setting", "maen"),
        ('resize = "squash"', "bad_setting", "resize"),
        ("format = 2", "bad_processing", "format"),
        ("std = 0", "bad_processing", "divide by 0"),
        ("mean = 0.5\nstd = 0.5", "bad_processing", "--mean 127.5 --std 127.5"),
        ("std = 0.0039", "bad_processing", "too small"),
        ("std = []", "bad_processing", "empty"),
        ('pixels = "0-1"', "bad_processing", "0..255"),
        ('pixels = "0..1"\nmean = 3', "bad_processing", "together"),
        ("mean = nan", "bad_processing", "finite"),
        ("mean = [1, 2]", "bad_processing", "3 channels"),
        ("size = [9, 9]", "bad_processing", "8x8"),
        ('labels = ["a", "b"]', "wrong_labels", "background"),
        ('labels = ["name", "a", "b", "c"]', "wrong_labels", "'name'"),
        ('labels = "absent.txt"', "unreadable_file", "absent.txt"),
        ("detector.score_threshold = 0.3", "bad_processing", "--decoder"),
        ('detector.decoder = "yolo"', "wrong_decoder", "[1, 3]"),
        ("detector = 3", "bad_processing", "--decoder"),
    ],
)
def test_what_cannot_work_is_refused_before_any_upload(model, text, code, words):
    model.with_suffix(".edgectl.toml").write_text(text)
    error = failure(resolved, model)
    assert (error.code, error.exit_code) == (code, 2)
    assert words in str(error)


def test_presets_are_chosen_by_name(model):
    assert resolved(model, processing="imagenet").crop_fraction == 0.875
    assert "imagenet" in failure(resolved, model, processing="imagenett").hint


def test_a_label_map_that_counts_from_one_is_shifted_for_tflites_detection_op(tmp_path):
    path = post_processing_model(
        tmp_path / "m.tflite", np.ones((1, 1, 4)), np.ones((1, 1, 3)), np.ones((1, 4))
    )
    (tmp_path / "labelmap.txt").write_text("???\nperson\n???\n")
    assert resolved(path, labels=tmp_path / "labelmap.txt").labels == ("person", "???")
