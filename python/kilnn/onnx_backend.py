"""kilnn as an ONNX backend. This module needs the onnx package, which the rest of kilnn does not.

As with other backends, the module itself serves as one: onnx_backend.prepare(model).run(inputs).
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

from kilnn._model import Model
from kilnn._types import Tensor

Inputs = Tensor | Sequence[Tensor] | Mapping[str, Tensor]


class BackendRep(base.BackendRep):
    """A prepared model."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._outputs = base.namedtupledict("Outputs", list(model.outputs))

    def run(self, inputs: Inputs, **_: object) -> tuple[Any, ...]:
        """Takes the inputs in order or by name. The result can be indexed in both ways too."""
        outputs: tuple[Any, ...] = self._outputs(
            *self.model.run(_by_name(list(self.model.inputs), inputs)).values()
        )
        return outputs


def _by_name(names: list[str], inputs: Inputs) -> Mapping[str, Tensor]:
    if isinstance(inputs, Mapping):
        return inputs
    arrays = inputs if isinstance(inputs, Sequence) else [inputs]
    if len(arrays) != len(names):
        raise ValueError(f"run: {len(arrays)} inputs are given, but the model takes {names}")
    return dict(zip(names, arrays, strict=True))


class Backend(base.Backend):
    """Runs on the CPU. Its functions take the keyword threads, as Model does."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **_: object) -> bool:
        """Whether kilnn has the model's operators and types. This loads it."""
        try:
            cls.prepare(model, device)
        except NotImplementedError:
            return False
        return True

    @classmethod
    def prepare(
        cls, model: onnx.ModelProto, device: str = "CPU", *, threads: int | None = None, **_: object
    ) -> BackendRep:
        if not cls.supports_device(device):
            raise NotImplementedError(f"the device is {device!r}, but kilnn runs on 'CPU'")
        return BackendRep(Model(model.SerializeToString(), threads))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Inputs,
        device: str = "CPU",
        outputs_info: object = None,
        **options: Any,  # noqa: ANN401
    ) -> tuple[Any, ...]:
        """Runs one operator, as the keyword opset_version or else the newest defines it."""
        arrays = _by_name([name for name in node.input if name], inputs)
        graph = onnx.helper.make_graph(
            [node],
            node.op_type,
            [_described(name, np.asarray(array)) for name, array in arrays.items()],
            [onnx.helper.make_empty_tensor_value_info(name) for name in node.output if name],
        )
        newest = onnx.defs.get_schema(node.op_type, node.domain).since_version
        opset = options.get("opset_version", newest)
        model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", opset)])
        return cls.prepare(model, device, **options).run(arrays)


def _described(name: str, array: np.ndarray[Any, Any]) -> onnx.ValueInfoProto:
    element = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
    return onnx.helper.make_tensor_value_info(name, element, array.shape)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
