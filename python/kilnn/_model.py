"""Whole networks."""

import os
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from kilnn import _core
from kilnn._types import Array, Tensor


class Signature(NamedTuple):
    """What is known of an input or an output before a run; None stands for unknown.

    A size that may change from run to run is a string: its name in the model, or "?".
    """

    name: str
    dtype: np.dtype[Any] | None
    shape: tuple[int | str, ...] | None


class Model:
    """A network that is ready to run: an ONNX file, by its path or as its bytes.

    threads is the number that each run uses, by default that of set_threads. Operators and types
    that kilnn lacks raise NotImplementedError, which names them, and a damaged file ValueError.
    External data needs a path, and is read only from inside the model's folder.
    """

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes | bytearray | memoryview,
        threads: int | None = None,
    ) -> None:
        if isinstance(path_or_bytes, bytes | bytearray | memoryview):
            self._start(_core.model_parse(path_or_bytes), threads)
        else:
            path = os.fsencode(path_or_bytes)
            os.stat(path_or_bytes)  # for the OSError that a missing file usually gives
            self._start(_core.model_load(path), threads)

    @classmethod
    def _of(cls, handle: object, threads: int | None) -> Self:
        model = cls.__new__(cls)
        model._start(handle, threads)
        return model

    def _start(self, handle: object, threads: int | None) -> None:
        self._handle, self._threads = handle, threads
        self._idle_sessions = [_core.session(handle, threads)]
        self._inputs, self._outputs = (
            {signature.name: signature for signature in map(_signature, side)}
            for side in _core.model_signatures(handle)
        )

    @property
    def inputs(self) -> dict[str, Signature]:
        """The inputs by name, in the model's order."""
        return dict(self._inputs)

    @property
    def outputs(self) -> dict[str, Signature]:
        """The outputs by name, in the model's order."""
        return dict(self._outputs)

    def run(self, inputs: Mapping[str, Tensor]) -> dict[str, Array]:
        """Every output by name, each a new array, from an array or DLPack tensor for each input.

        The GIL is released, and threads may call this at once: they share the weights, and each
        has its own memory for the activations.
        """
        if not isinstance(inputs, Mapping):
            raise TypeError(
                f"run: inputs is of {type(inputs)}, but must be a dict of {list(self._inputs)}"
            )
        feeds = tuple(self._feed(name, value) for name, value in inputs.items())
        try:
            session = self._idle_sessions.pop()
        except IndexError:
            session = _core.session(self._handle, self._threads)
        try:
            return dict(zip(self._outputs, _core.session_run(session, feeds), strict=True))
        finally:
            self._idle_sessions.append(session)

    def _feed(self, name: str, value: Tensor) -> tuple[bytes, Array]:
        """Leaves to the library the errors that it can word: those of its own types."""
        if name not in self._inputs:
            raise ValueError(
                f"run: the model has no input {name!r}; its inputs are {list(self._inputs)}"
            )
        try:
            array = _core.as_array(value)
            _core.dtype_of(array)
        except TypeError as error:
            given = (
                f"{value.dtype} {tuple(value.shape)}"
                if hasattr(value, "dtype") and hasattr(value, "shape")
                else f"of {type(value)}"
            )
            _, dtype, shape = self._inputs[name]
            wanted = f"{dtype} {'of any shape' if shape is None else shape}"
            raise TypeError(
                f"run: input {name!r} is {given}, but the model expects an array of {wanted}"
            ) from error
        return name.encode(errors="surrogateescape"), array

    def __repr__(self) -> str:
        return f"<kilnn.Model from {list(self._inputs)} to {list(self._outputs)}>"


def _signature(fields: tuple[bytes, Any, Any]) -> Signature:
    return Signature(fields[0].decode(errors="surrogateescape"), *fields[1:])
