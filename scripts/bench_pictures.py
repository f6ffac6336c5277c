"""The CPU time that a 1080p JPEG costs on its way to a 224x224 model, beside the last release.

scripts/bench pictures [--rounds 5]        (needs wrk, and Linux)

The model only averages each colour, so that the time is that of the picture.
"""

import argparse
import io
import itertools
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from PIL import Image

from scripts.serving_peers.cases import judged
from scripts.serving_peers.load import Server, median_of
from tests.support import models
from tests.support.cli import Edgectl
from tests.support.released import install_release

TURN_SECONDS = 1
RELEASED, DEFAULT, EXACT = "the last release", "default", "decoded whole"


def photograph() -> bytes:
    """A mosaic, as an enlarged photograph would be smooth, and so too quick to decode."""
    mosaic, file = Image.new("RGB", (1920, 1080)), io.BytesIO()
    corners = itertools.product(range(0, 1920, 450), range(0, 1080, 300))
    for corner, path in zip(corners, itertools.cycle(models.find_photographs().values())):
        with Image.open(path) as tile:
            mosaic.paste(tile, corner)
    mosaic.save(file, "JPEG", quality=85)
    return file.getvalue()


def serving(edgectl: Edgectl, model: Path, setting: str, jpeg: bytes) -> Server:
    model.with_suffix(".edgectl.toml").write_text(f"mean = 0\nstd = 255\n{setting}")
    url = edgectl("deploy", "model", model, "--on", "local", "--json").device["url"]
    return Server(url, jpeg, edgectl("status", "--on", "local", "--json").device["agent"]["pid"])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds, jpeg = parser.parse_args().rounds, photograph()
    versions = {
        RELEASED: (install_release(), ""),
        DEFAULT: (sys.executable, ""),
        EXACT: (sys.executable, 'sampling = "antialiased"'),
    }
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        model, servers = models.colour_model(folder / "colour.tflite", size=224), {}
        for home, (name, (python, setting)) in enumerate(versions.items()):
            edgectl = stack.enter_context(Edgectl(folder / str(home), python))
            servers[name] = serving(edgectl, model, setting, jpeg)
            servers[name].load(1, TURN_SECONDS)
        turns = [[each.load(1, TURN_SECONDS) for each in servers.values()] for _ in range(rounds)]
    figures = dict(zip(servers, map(median_of, zip(*turns, strict=True)), strict=True))
    print(f"{f'A JPEG of {len(jpeg) // 1000} kB':22}{'CPU ms':>10}{'p50 ms':>10}{'wrk, cores':>12}")
    for name, turn in figures.items():
        print(f"{name:22}{turn.cpu_ms:10.1f}{turn.p50_ms:10.1f}{turn.generator_cores:12.2f}")
    default, exact = (figures[name].cpu_ms / figures[RELEASED].cpu_ms for name in (DEFAULT, EXACT))
    print(f"  Decoded whole, it takes {exact:.2f} of the release's CPU time.")
    return 0 if judged("CPU time / the release's", default, most=0.5) else 1


if __name__ == "__main__":
    sys.exit(main())
