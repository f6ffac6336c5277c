import json

import pytest

from tests.support import models

pytestmark = [pytest.mark.emulator, pytest.mark.full]

# Run on the board. A fork keeps its parent's addresses, which a new process draws at random.
ASK_AT_ONCE = """
import json, sys, urllib.request
from concurrent.futures import ThreadPoolExecutor
import numpy, psutil

def ask(level):
    tensor = numpy.full((1, 96, 96, 3), level, "f").tobytes()
    given = {"name": "", "datatype": "FP32", "shape": [1, 96, 96, 3]}
    head = json.dumps({"inputs": [given | {"parameters": {"binary_data_size": len(tensor)}}]})
    headers = {"Inference-Header-Content-Length": len(head)}
    url = "http://127.0.0.1:8501/v2/models/colour/infer"
    request = urllib.request.Request(url, head.encode() + tensor, headers)
    with urllib.request.urlopen(request) as reply:
        return json.load(reply)["outputs"][0]["data"]

def stack_of(process):
    return next(each.addr[-12:] for each in process.memory_maps(False) if each.path == "[stack]")

leader = psutil.Process(int(sys.argv[1]))
alike = [each for each in leader.parent().children() if stack_of(each) == stack_of(leader)]
print(json.dumps({"alike": len(alike), "answers": list(ThreadPoolExecutor(6).map(ask, range(24)))}))
"""


def test_the_boards_own_runtime_forks_its_workers(provisioned_board, tmp_path):
    edgectl = provisioned_board.edgectl
    edgectl("deploy", "model", models.colour_model(tmp_path / "colour.tflite", 96), "--workers", 2)
    status = edgectl("status", "--json").device["models"]["colour"]
    printed = edgectl("run", "--", "python", "-c", ASK_AT_ONCE, status["pid"]).stdout
    edgectl("remove", "colour", "--yes")

    found = json.loads(printed[printed.index("{") : printed.rindex("}") + 1])
    assert (status["workers"], found["alike"]) == (2, 2)
    assert found["answers"] == [pytest.approx([level] * 3, rel=1e-3) for level in range(24)]
