"""What one version hands on to the next."""

import pytest
from msgspec.structs import replace

from edgectl.deployment.preparation import prepare
from edgectl.models.options import ModelOptions
from edgectl.models.processing.options import ProcessingOptions
from edgectl_agent.wire.processing import Processing
from tests.support.models import colour_model, new_graph, saved
from tests.support.predicting import failure


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keeping")
    (folder / "labels.txt").write_text("red\ngreen\nblue\n")
    colour_model(folder / "old.tflite")
    colour_model(folder / "new.tflite", size=9)
    graph = new_graph()
    image = graph.input("image", (1, 8, 8, 3)) / 255.0
    graph.output("scores", image.reduce("MEAN", 1, 2).reshape((1, 3)))
    saved(graph, folder / "rescaling.tflite")
    return folder


@pytest.fixture
def version(folder):
    def version(name, after=None, threads=None, **settings):
        options = ModelOptions(threads=threads, processing=ProcessingOptions(**settings))
        return prepare(folder / f"{name}.tflite", options, serving=getattr(after, "spec", after))

    return version


def test_settings_last_through_any_number_of_versions(version, folder):
    first = version("old", threads=2, labels=folder / "labels.txt", pixels="caffe", resize="crop")
    second = version("new", first)
    assert second.kept == ("labels", "pixels", "resize", "threads")
    assert replace(second.spec, blob=first.spec.blob) == first.spec
    assert version("old", second).spec == first.spec


def test_a_flag_replaces_only_its_own_setting(version):
    first = version("old", pixels="caffe", resize="crop")
    expected = Processing(resize="crop", mean=(0,), std=(255,))
    assert version("new", first, pixels="0..1").spec.processing == expected
    halved = version("new", version("old", mean=(3,), std=(4,)), std=(2,))
    assert halved.spec.processing == Processing(mean=(3,), std=(2,), sampling="draft")


def test_a_model_that_has_had_its_jpegs_decoded_whole_goes_on_so(version):
    drafting = version("old", pixels="0..1").spec
    whole = replace(drafting, processing=replace(drafting.processing, sampling="antialiased"))
    assert version("new", drafting).spec.processing.sampling == "draft"
    assert version("old", whole).spec == whole


def test_what_the_model_showed_is_not_handed_on(version):
    second = version("new", version("rescaling"))
    assert (second.kept, second.spec.processing.unknown) == ((), ("pixels",))


def test_a_new_file_that_disagrees_stops_the_deploy(version):
    first = version("old", pixels="-1..1")
    error = failure(version, "rescaling", first)
    assert error.code == "settings_disagree"
    assert "pixels 0..255 in place of -1..1" in error.message
    assert "--fresh" in error.hint
    overruled = version("rescaling", first, pixels="-1..1")
    assert version("rescaling", overruled).spec == overruled.spec
    assert version("rescaling", version("old", pixels="0..255")).kept == ("pixels",)


def test_a_processing_file_and_a_flag_are_ranked_by_which_came_later(version, tmp_path):
    file = tmp_path / "p.toml"
    file.write_text('pixels = "0..1"\nresize = "crop"\npad = 9')
    first = version("old", processing=str(file), resize="letterbox")
    for again in ({}, {"processing": str(file)}):
        assert version("new", first, **again).spec.processing == first.spec.processing
    file.write_text('pixels = "0..1"\nresize = "stretch"')
    edited = version("new", first, processing=str(file))
    assert edited.spec.processing == Processing(mean=(0,), std=(255,))


def test_a_version_with_no_record_hands_on_all_that_is_no_default(version):
    processing = Processing(mean=(1,), std=(2,), labels=("a", "b", "c"))
    stored = replace(version("old").spec, processing=processing, chosen=None)
    assert version("new", stored).spec.processing == processing
    assert version("old", stored).spec == stored


def test_a_default_scaling_stays_with_its_version_and_goes_no_further(version):
    stored = replace(version("old").spec, processing=Processing(), chosen=None)
    again = version("old", stored)
    assert (again.spec, again.pixels.scaling, again.pixels.source) == (stored, "0..1", "stored")
    assert version("new", stored).spec.processing.unknown == ("pixels",)
