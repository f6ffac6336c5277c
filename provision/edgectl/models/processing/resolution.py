"""Lays the sources of settings over one another. Later ones win, setting by setting."""

import functools
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from edgectl.common.errors import InputError
from edgectl.common.interaction import Progress
from edgectl.common.user_files import validated
from edgectl.data.labels import read_labels
from edgectl.models.processing import files, hugging_face, outputs, pictures
from edgectl.models.processing.kept import Kept, naming_fresh, was_bare
from edgectl.models.processing.metadata import read_embedded
from edgectl.models.processing.options import (
    FREE_SIZE_KEYS,
    SCALING_KEYS,
    ProcessingOptions,
    Settings,
    overlaid,
    with_pixels_spelt_out,
    without,
)
from edgectl.models.processing.pictures import OWN_SIZE, Pixels, Source, check_settings
from edgectl_agent.wire.models import Chosen, ModelSpec, Signature, TensorSpec
from edgectl_agent.wire.processing import Processing, Shown, name_of

_NOTHING = "none"
_RESIZING_KEYS = {"resize", "interpolation", "sampling", *FREE_SIZE_KEYS}
_HINT = "docs/processing.md lists the settings."

Layer = tuple[Source, Settings]


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """What is known of a model, beyond its own file and those beside it."""

    signature: Signature | None = None  # of what will serve
    shown: Shown = field(default_factory=Shown)
    serving: ModelSpec | None = None  # the version whose settings are to be kept
    is_serving: bool = False  # that version is of this very file
    found: Settings = field(default_factory=dict)  # by trying labelled pictures


@dataclass(frozen=True)
class Resolved:
    processing: Processing
    chosen: Chosen
    pixels: Pixels
    kept: tuple[str, ...]  # the names of the settings that came from the serving version


def resolve(
    model: Path, signature: Signature | None, options: ProcessingOptions, progress: Progress
) -> Processing:
    """The processing for the user's file `model`, checked against what will serve if we know it."""
    return weigh(model, Evidence(signature=signature), options, progress).processing


def weigh(
    model: Path, evidence: Evidence, options: ProcessingOptions, progress: Progress
) -> Resolved:
    """The processing, and where it came from."""
    given = options.settings()
    if options.labels:
        given["labels"] = read_labels(options.labels)
    serving = None if options.processing == _NOTHING else evidence.serving
    stays_bare = not options.processing and was_bare(serving)
    is_bare = options.processing == _NOTHING or stays_bare
    filed_by, filed = ("file", {}) if is_bare else _from_file(model, options.processing, progress)
    layout = options.layout or filed.get("layout")
    inputs = pictures.picture_inputs(evidence.signature, Processing(layout=layout))
    own = _from_model(model, evidence, inputs, is_bare, progress)

    kept = Kept(serving, stated=_merged(own), filed=filed, given=given)
    kept.drop_what_cannot_apply(inputs)
    if not evidence.is_serving:
        kept.refuse_disagreement(model.name)
    if filed_by == "preset":
        filed = _for_inputs(filed, inputs)
    users: list[Layer] = [
        (filed_by, filed),
        ("kept", kept.settings()),
        ("eval", evidence.found),
        ("flag", given),
    ]
    try:
        processing, pixels = _settled(model, evidence, inputs, own, users, progress)
    except InputError as error:
        raise (naming_fresh(error) if kept.names() else error) from None
    names = (*kept.names(), *["--processing none"] * stays_bare)
    return Resolved(processing, kept.record(filed, evidence.found, is_bare), pixels, names)


def _settled(
    model: Path,
    evidence: Evidence,
    inputs: list[TensorSpec],
    own: list[Layer],
    users: list[Layer],
    progress: Progress,
) -> tuple[Processing, Pixels]:
    signature, chosen = evidence.signature, _merged(users)
    if chosen.keys() & set(SCALING_KEYS):
        # What a graph or a type shows is no mean or std for a lone --std or --mean to join.
        own = [(source, without(settings, "pixels")) for source, settings in own]
    layers = own + users
    sources = [source for source, settings in layers if settings.keys() & set(SCALING_KEYS)]
    source, settings = sources[-1] if sources else None, _merged(layers)
    settings = with_pixels_spelt_out(outputs.with_what_labels_show(settings, signature))
    # A decoder's defaults are no evidence of a scaling: YOLOX's differs from YOLOv8's.
    defaults = without(outputs.decoder_defaults(settings), *SCALING_KEYS)
    plain = overlaid(_for_inputs(defaults, inputs), settings)
    takes_any_size = plain.get("size") == OWN_SIZE
    is_undecoded = plain.get("detector", {}).get("decoder") == _NOTHING
    plain = without(plain, *["size"] * takes_any_size, *["detector"] * is_undecoded)
    processing = validated(plain, Processing, f"The processing of {model.name}", _HINT)
    inputs = pictures.picture_inputs(signature, processing)
    processing = pictures.with_scaling_settled(processing, source, inputs)
    check_settings(processing, signature)
    processing = outputs.settled(processing, signature, chosen, progress)
    if inputs and _may_draft(plain, source, processing, evidence.serving):
        processing = replace(processing, sampling="draft")
    if not takes_any_size and pictures.needs_size(signature, processing, evidence.shown):
        processing = replace(processing, unknown=(*processing.unknown, "size"))
    return processing, pictures.described(processing, source)


def _may_draft(
    stated: Settings, source: Source | None, processing: Processing, serving: ModelSpec | None
) -> bool:
    """Only where no pipeline is known, since it takes one's very pixels to get its scores."""
    if processing.detector:  # An SSD's scores moved by 0.15, and a threshold makes that a box.
        return False
    is_like_torchvision = name_of(pictures.scaling_of(processing)) == "imagenet"
    is_known = stated.keys() & _RESIZING_KEYS or source == "config" or is_like_torchvision
    return not is_known and (serving is None or serving.processing.sampling == "draft")


def _for_inputs(general: Settings, inputs: list[TensorSpec]) -> Settings:
    """A preset or a config suits many exports of a model, of which some have their size fixed."""
    return without(general, *FREE_SIZE_KEYS) if pictures.has_fixed_size(inputs) else general


def _merged(layers: list[Layer]) -> Settings:
    return functools.reduce(overlaid, (settings for _, settings in layers), {})


def _from_model(
    model: Path, evidence: Evidence, inputs: list[TensorSpec], is_bare: bool, progress: Progress
) -> list[Layer]:
    """With `is_bare`, only what the graph and the input's type show."""
    metadata, embedded = (None, {}) if is_bare else read_embedded(model)
    preset = None if is_bare else files.preset_for(model)
    if not (is_bare or preset):
        embedded = outputs.with_what_outputs_show(embedded, evidence.signature)
    floats_only = bool(metadata and metadata.floats_only)
    shown_by, scaling = pictures.stated_by_model(embedded, floats_only, evidence.shown, inputs)
    embedded = without(embedded, *SCALING_KEYS, *["multiple"] * pictures.has_fixed_size(inputs))
    layers: list[Layer] = [("metadata", embedded), (shown_by, scaling)]
    if preset:
        progress.note(f"Recognised the model, and took the processing preset {preset}.")
        return [*layers, ("preset", files.preset(preset))]
    if embedded:
        names = [
            f"the {x['decoder']} decoder" if key == "detector" else key
            for key, x in embedded.items()
        ]
        progress.note(f"Settings found in the model: {', '.join(names)}.")
    beside = hugging_face.config_beside(model) if inputs and not is_bare else None
    if beside and (config := hugging_face.read_config(beside)):
        progress.note(f"Took the processing settings in {beside}.")
        return [("config", _for_inputs(config, inputs)), *layers]
    return layers


def _from_file(model: Path, chosen: str | None, progress: Progress) -> Layer:
    if chosen and Path(chosen).is_file():
        return "file", files.read_settings(Path(chosen))
    if chosen:
        return "preset", files.preset(chosen)
    beside = files.file_beside(model)
    if beside is None:
        return "file", {}
    progress.note(f"Took the processing settings in {beside}.")
    return "file", files.read_settings(beside)
