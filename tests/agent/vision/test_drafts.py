"""JPEGs are decoded at a reduced size only where the settings ask for it."""

import numpy as np
import pytest
from PIL import ExifTags, Image

from edgectl_agent.vision import pictures
from edgectl_agent.vision.frames import Frame
from edgectl_agent.vision.image_input import ImageInput
from edgectl_agent.wire.errors import InputError
from edgectl_agent.wire.models import TensorSpec
from edgectl_agent.wire.processing import Processing
from tests.support.predicting import encoded, noise


def prepared(picture, **settings):
    spec = TensorSpec("x", (1, 24, 40, 3), "uint8")
    (pixels,), (view,) = ImageInput(spec, Processing(**settings)).with_views([picture])
    return pixels.astype(int), view


def blotches(size, file_format="JPEG", **options):
    picture = Image.fromarray(noise(6, 8, 3)).resize(size, Image.Resampling.BICUBIC)
    return encoded(picture, file_format, **options)


def test_otherwise_a_large_jpeg_gives_pillows_very_pixels():
    jpeg = blotches((1280, 960))
    whole = pictures.open_picture(jpeg).resize((40, 24), Image.Resampling.BILINEAR)
    np.testing.assert_array_equal(prepared(jpeg)[0], whole)


@pytest.mark.parametrize("orientation", [1, 3, 6])
@pytest.mark.parametrize("resize", ["stretch", "crop", "letterbox", "pad"])
def test_a_draft_shows_the_same_part_of_the_picture(resize, orientation):
    (exif := Image.Exif())[ExifTags.Base.Orientation] = orientation
    jpeg = blotches((1600, 900), exif=exif)
    whole, view = prepared(jpeg, resize=resize)
    draft, draft_view = prepared(jpeg, resize=resize, sampling="draft")
    assert draft_view == view
    assert 0 < np.abs(draft - whole).mean() < 1


@pytest.mark.parametrize(
    ("stored", "decoded"),
    [
        ((1920, 1080), (960, 540)),
        ((4032, 3024), (1008, 756)),
        ((3584, 3584), (448, 448)),
        ((1922, 1080), (961, 540)),
        ((1921, 1080), (1921, 1080)),
        ((2400, 880), (2400, 880)),
        ((1000, 998), (1000, 998)),
    ],
)
def test_a_draft_divides_evenly_and_leaves_twice_what_is_needed(stored, decoded):
    jpeg = encoded(Image.new("L", stored), "JPEG")
    picture, size = pictures.decode_draft(jpeg, 1, lambda size: (224, 224))
    assert (picture.size, size) == (decoded, stored)


@pytest.mark.parametrize(
    "picture", [blotches((1280, 800), "PNG"), Frame(noise(800, 1280), "rgb")], ids=["png", "frame"]
)
def test_other_pictures_are_read_whole(picture):
    np.testing.assert_array_equal(prepared(picture, sampling="draft")[0], prepared(picture)[0])


def test_a_draft_of_half_a_file_is_refused():
    jpeg = blotches((1280, 960))
    with pytest.raises(InputError, match="damaged"):
        prepared(jpeg[: len(jpeg) // 2], sampling="draft")
