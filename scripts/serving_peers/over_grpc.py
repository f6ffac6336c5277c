"""A KServe server called over gRPC, and h2load to load it."""

import json
import re
import resource
import statistics
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from scripts.serving_peers.load import Server, Spell
from tests.support.kserve_clients import SERVICE, framed, grpc_client, model_infer


class GrpcServer(Server):
    """Its `url` is `host:port`, and its model has one input and outputs of floats."""

    @classmethod
    def at(cls, address: str, pid: int, tensor: np.ndarray) -> "GrpcServer":
        from tritonclient.grpc import service_pb2

        with grpc_client(address) as client:
            (given,) = client.get_model_metadata("m").inputs
        request = service_pb2.ModelInferRequest(model_name="m")
        request.inputs.add(name=given.name, datatype=given.datatype, shape=tensor.shape)
        request.raw_input_contents.append(tensor.tobytes())
        return cls(address, request.SerializeToString(), pid)

    def ask(self) -> bytes:
        """The outputs, in the JSON that HTTP would give."""
        with model_infer(self.url) as infer:
            response = infer(self.body)
        self._reply_bytes = len(framed(response.SerializeToString()))
        outputs = [np.frombuffer(raw, np.float32).tolist() for raw in response.raw_output_contents]
        return json.dumps({"outputs": outputs}).encode()

    def run_generator(self, clients: int, seconds: float) -> Spell:
        """h2load reads no gRPC status, so answers are told from refusals by their bytes."""
        self.ask()
        with tempfile.TemporaryDirectory() as folder:
            body, log = Path(folder, "body"), Path(folder, "log")
            body.write_bytes(framed(self.body))
            command = ["h2load", f"-c{clients}", f"-D{seconds * 1000:.0f}ms", f"--data={body}"]
            command += ["-Hcontent-type: application/grpc", "-Hte: trailers", f"--log-file={log}"]
            before = _children_seconds()
            printed = subprocess.check_output([*command, f"http://{self.url}{SERVICE}ModelInfer"])
            spent = _children_seconds() - before
            waits = [int(line.split()[2]) / 1000 for line in log.read_text().splitlines()]
        received = int(re.search(rb"\((\d+)\) data", printed)[1])
        answers = min(received // self._reply_bytes, len(waits))
        return Spell(seconds, answers, len(waits) - answers, 0, statistics.median(waits), spent)


def _children_seconds() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
