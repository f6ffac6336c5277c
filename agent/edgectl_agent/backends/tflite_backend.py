"""TFLite, through tflite-runtime, LiteRT or TensorFlow."""

import importlib
import importlib.util
from typing import TYPE_CHECKING, Any, Dict, List, Optional, Sequence, Tuple

import numpy as np

from .base import DEFAULT_SIGNATURE, Backend, NoGpuError, as_strings, describe
from .tflite_delegates import Delegates
from .tflite_state import State, state_of

if TYPE_CHECKING:
    from .base import Array

# In order of preference: the runtime's name, its package, and the module with the interpreter.
_RUNTIMES = (
    ("tflite-runtime", "tflite_runtime", "tflite_runtime.interpreter"),
    ("litert", "ai_edge_litert", "ai_edge_litert.interpreter"),
    ("tensorflow", "tensorflow", "tensorflow.lite.python.interpreter"),
)
_WORTH_A_VIEW_BYTES = 64 << 10


class _Graph:
    """The subgraph behind one signature."""

    def __init__(self, index: int, inputs: Dict[str, Any], outputs: Dict[str, Any]) -> None:
        self.index = index
        self.inputs = [details["index"] for details in inputs.values()]
        self.outputs = [(details["index"], details["dtype"]) for details in outputs.values()]
        self.signature = {
            "inputs": [_describe(*named) for named in inputs.items()],
            "outputs": [_describe(*named) for named in outputs.items()],
        }


class TfLite(Backend):
    """Drives the interpreter's native half, as its public signature runner does.

    That runner allocates on every call, and cannot return an output that is empty.
    """

    def __init__(self, path: str, settings: Dict[str, Any]) -> None:
        runtime, self._module = _import_runtime(settings.get("runtime"))
        self._path = path
        self._threads = settings.get("threads") or 1
        self._delegates = Delegates(settings.get("delegates", ()))
        self._frugal = bool(settings.get("frugal"))
        self._shapes = {}  # type: Dict[int, List[Tuple[int, ...]]]
        self._interpreter = self._open()
        self._graphs = _graphs(self._interpreter)
        state = State.NONE if settings.get("keeps_state") else state_of(path)
        self._resets, self._reopens = state is State.TENSORS, state is State.HIDDEN
        self.holds_state = state is not State.NONE
        libraries = self._delegates.in_use
        if settings.get("accelerator") == "gpu" and not any("gpu" in x.lower() for x in libraries):
            raise NoGpuError("no GPU delegate has taken any of its ops")
        threads = "{} thread{}".format(self._threads, "" if self._threads == 1 else "s")
        super().__init__(
            {name: graph.signature for name, graph in self._graphs.items()},
            "{} ({}, {})".format(" + ".join([*libraries, "cpu"]), runtime, threads),
        )

    def run(self, signature: str, inputs: "Sequence[Array]") -> "List[Array]":
        if self._interpreter is None:
            self._interpreter = self._open()
        for array in inputs:
            if not array.size:
                self._check_empty(array.shape)
        try:
            return self._invoke(self._interpreter._interpreter, self._graphs[signature], inputs)
        except Exception:
            # An interpreter keeps the text of every error, and repeats it all in the next one.
            self._interpreter = None
            raise
        finally:
            if self._reopens:
                self._interpreter = None

    def _check_empty(self, shape: Tuple[int, ...]) -> None:
        """Softmax, resizing, convolution and more crash the process on an input with no values."""
        is_empty_list = len(shape) <= 2 and all(shape[1:])
        ops = (op["op_name"] for op in self._interpreter._get_ops_details())
        if not is_empty_list and not any(op.startswith("NON_MAX_SUPPRESSION") for op in ops):
            raise ValueError("TFLite cannot run on the empty shape {}".format(list(shape)))

    def _open(self) -> Any:
        self._shapes.clear()
        delegates = self._delegates.create(self._module)
        kernels = self._module.OpResolverType
        interpreter = self._module.Interpreter(
            model_path=self._path,
            num_threads=self._threads,
            experimental_delegates=delegates,
            experimental_op_resolver_type=(
                kernels.BUILTIN_WITHOUT_DEFAULT_DELEGATES if self._frugal else kernels.AUTO
            ),
        )
        self._delegates.note_use(interpreter)
        # Finds missing ops now. Free sizes start at 1, which some valid graphs cannot take.
        if all(-1 not in details["shape_signature"] for details in interpreter.get_input_details()):
            interpreter.allocate_tensors()
        return interpreter

    def _invoke(self, native: Any, graph: _Graph, inputs: "Sequence[Array]") -> "List[Array]":
        shapes = [array.shape for array in inputs]
        if shapes != self._shapes.get(graph.index):
            for tensor, shape in zip(graph.inputs, shapes):
                native.ResizeInputTensor(tensor, np.array(shape, np.int32), False, graph.index)
            native.AllocateTensors(graph.index)
            self._shapes[graph.index] = shapes
        if self._resets:
            native.ResetVariableTensors()
        for tensor, array in zip(graph.inputs, inputs):
            is_large = array.nbytes > _WORTH_A_VIEW_BYTES and array.dtype.kind in "biuf"
            if is_large and graph.index == 0:  # Older runtimes have views of no other subgraph.
                # SetTensor would first copy an array that is read-only, as a request's is.
                np.copyto(native.tensor(native, tensor), array, casting="no")
            elif array.size or array.dtype == object:  # Even no strings have a header to write.
                native.SetTensor(tensor, _settable(array), graph.index)
        native.Invoke(graph.index)
        return [_read(native, graph.index, tensor, dtype) for tensor, dtype in graph.outputs]


load = TfLite


def _settable(array: "Array") -> "Array":
    """The interpreter copies a scalar string's raw memory, which for an object is its address."""
    if array.ndim or array.dtype != object:
        return array
    return np.ndarray((), "S{}".format(len(array.item())), buffer=array.item())


def _read(native: Any, subgraph: int, tensor: int, dtype: Any) -> "Array":
    try:
        array = native.GetTensor(tensor, subgraph)  # type: Array
    except ValueError:
        shape = native.TensorSize(tensor, subgraph)
        if 0 not in shape:
            raise
        array = np.empty(shape, dtype)
    if not isinstance(array, np.ndarray):
        array = np.asarray(array, object if isinstance(array, bytes) else None)
    return as_strings(array) if array.dtype.kind in "SU" else array


def _import_runtime(wanted: Optional[str]) -> Tuple[str, Any]:
    for name, package, module in _RUNTIMES:
        if name == wanted or (wanted is None and importlib.util.find_spec(package)):
            version = getattr(importlib.import_module(package), "__version__", "")
            return "{} {}".format(name, version).strip(), importlib.import_module(module)
    raise ImportError("No module named 'tflite_runtime'", name="tflite_runtime")


def _graphs(interpreter: Any) -> Dict[str, _Graph]:
    inputs, outputs = interpreter.get_input_details(), interpreter.get_output_details()
    graphs = {}
    for name in interpreter.get_signature_list():
        runner = interpreter.get_signature_runner(name)
        is_main = runner._subgraph_index == 0
        graphs[name] = _Graph(
            runner._subgraph_index,
            _ordered_like(inputs if is_main else [], runner.get_input_details()),
            _ordered_like(outputs if is_main else [], runner.get_output_details()),
        )
    return graphs or {DEFAULT_SIGNATURE: _Graph(0, _by_name(inputs), _by_name(outputs))}


def _ordered_like(model_order: Sequence[Any], named: Dict[str, Any]) -> Dict[str, Any]:
    """A signature lists its tensors by the alphabet; a bare interpreter's user knows another."""
    place = {details["index"]: number for number, details in enumerate(model_order)}
    return dict(sorted(named.items(), key=lambda item: place.get(item[1]["index"], 0)))


def _by_name(tensors: Sequence[Any]) -> Dict[str, Any]:
    named = {}  # type: Dict[str, Any]
    for number, details in enumerate(tensors):
        name = details["name"]
        named[name if name and name not in named else "{}_{}".format(name, number)] = details
    return named


def _describe(name: str, details: Dict[str, Any]) -> Dict[str, Any]:
    spec = describe(name, details["shape_signature"], details["dtype"])
    scale, zero_point = details["quantization"]
    if scale and np.dtype(details["dtype"]).kind in "iu":
        spec["quantization"] = [float(scale), int(zero_point)]
    if details["name"] != name:
        spec["alias"] = details["name"]
    return spec
