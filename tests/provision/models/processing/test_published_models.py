"""Public models with no flag, against a bare interpreter fed as their publishers feed it."""

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from msgspec.structs import replace
from PIL import Image

from edgectl.common.interaction import Progress
from edgectl.data.packing import pack
from edgectl.deployment.preparation import prepare
from edgectl_agent.inference.model import Model
from edgectl_agent.inference.prediction import feed_picture
from tests.support.models import REPOSITORY
from tests.support.predicting import encoded

MODELS = REPOSITORY.parent / "shared/data/models"

pytestmark = [
    pytest.mark.optional,
    pytest.mark.skipif(not MODELS.is_dir(), reason="The public models are not here."),
]


@pytest.mark.parametrize(
    ("name", "mode", "offset"),
    [
        ("automl_labeler_model", "RGB", 0),
        ("coco_ssd_mobilenet_v1", "RGB", 0),
        ("person_detect", "L", -128),
    ],
)
def test_a_quantised_model_gets_the_pictures_bytes(photographs, name, mode, offset):
    prepared = prepare(MODELS / f"{name}.tflite")
    bare = Interpreter(str(prepared.path))
    bare.allocate_tensors()
    (taken,) = bare.get_input_details()
    with Model(prepared.spec, prepared.path) as model:
        for photograph in photographs.values():
            picture = Image.open(photograph).convert(mode)
            picture = picture.resize(tuple(taken["shape"][2:0:-1]), Image.Resampling.BILINEAR)
            stored = (np.asarray(picture, int) + offset).astype(taken["dtype"])
            bare.set_tensor(taken["index"], stored.reshape(taken["shape"]))
            bare.invoke()
            outputs = model.run(feed_picture(model, photograph.read_bytes()).inputs)
            for found, given in zip(outputs.values(), bare.get_output_details(), strict=True):
                np.testing.assert_array_equal(found, bare.get_tensor(given["index"]))


@pytest.mark.parametrize("name", ["automl_labeler_model", "person_detect"])
def test_a_draft_of_a_large_jpeg_keeps_the_class_and_nearly_the_scores(photographs, name):
    prepared = prepare(MODELS / f"{name}.tflite")
    processing = replace(prepared.spec.processing, sampling="antialiased")
    models = [
        Model(spec, prepared.path)
        for spec in (prepared.spec, replace(prepared.spec, processing=processing))
    ]
    for photograph in photographs.values():
        jpeg = encoded(Image.open(photograph).convert("RGB").resize((1920, 1080)), "JPEG")
        feeds = [feed_picture(model, jpeg).inputs for model in models]
        assert not np.array_equal(*(next(iter(feed.values())) for feed in feeds))
        (drafted,), (whole,) = (models[0].run(feed).values() for feed in feeds)
        assert drafted.argmax() == whole.argmax()
        np.testing.assert_allclose(drafted / 256, whole / 256, atol=0.06)


def test_ten_digits_settle_the_scaling_of_the_lstm():
    (data,) = pack(MODELS / "trained_lstm_samples", Progress())
    pixels = prepare(MODELS / "trained_lstm.tflite", data=data).pixels
    assert (pixels.scaling, pixels.scores["0..1 rgb"]) == ("0..1", 1)
