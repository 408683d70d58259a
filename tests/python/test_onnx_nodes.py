"""The backend tests that the onnx package ships."""

import functools
import os
import re
import subprocess
import warnings
from collections import Counter

import numpy as np
import onnx
import pytest
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner
from onnx_support import model_of
from support import SCALE, assert_same, random, run_python

from kilnn import onnx_backend


def as_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def operators_in(graph):
    for node in graph.node:
        yield node.op_type
        for attribute in node.attribute:
            yield from operators_in(attribute.g)


def outcome_of(case):
    try:
        [(inputs, expected)] = case.data_sets
        prepared = onnx_backend.prepare(case.model)
        inputs = [as_array(value) for value in inputs]
        actual = prepared.run(inputs)
        expected = [np.asarray(as_array(value)) for value in expected]
        Runner.assert_similar_outputs(expected, actual, case.rtol, case.atol)
    except NotImplementedError as error:
        names = [*operators_in(case.model.graph), r"type \w+", "sequence", "optional"]
        is_named = re.search(rf"\b({'|'.join(names)})\b", str(error))
        return "refused" if is_named else f"refused without a name: {error}"
    except (AssertionError, TypeError, ValueError) as error:
        return f"{type(error).__name__}: {error}"
    return "passed"


@functools.cache
def cases_and_outcomes():
    with warnings.catch_warnings(action="ignore"):
        return [(case, outcome_of(case)) for case in load_model_tests(kind="node")]


def test_node_tests_pass_or_are_refused_by_name():
    outcomes = {case.name: outcome for case, outcome in cases_and_outcomes()}
    counts = Counter(outcomes.values())
    print(dict(counts))
    assert {n: o for n, o in outcomes.items() if o not in ("passed", "refused")} == {}
    assert counts["passed"] >= 900


def model_of_inputs(case):
    """Its outputs are the case's inputs."""
    graph = onnx.GraphProto(output=case.model.graph.input)
    for info, value in zip(graph.output, case.data_sets[0][0], strict=True):
        graph.initializer.append(
            onnx.numpy_helper.from_array(np.asarray(as_array(value)), info.name)
        )
    return onnx.helper.make_model(graph, opset_imports=case.model.opset_import)


@pytest.mark.skipif("KILNN_FAILING_ONNX" not in os.environ, reason="needs tests/allocation")
def test_each_operator_survives_each_failed_allocation(tmp_path):
    # By default, the first case of each operator; with a KILNN_TEST_SCALE above 1, all of them.
    paths, seen = [], set()
    for case, outcome in cases_and_outcomes():
        graph = case.model.graph
        kind = case.name if SCALE > 1 else graph.node[0].op_type
        is_wanted = len(graph.node) == 1 and graph.input and kind not in seen
        if outcome == "passed" and is_wanted:
            seen.add(kind)
            paths += [f"{case.name}.onnx", f"{case.name}.inputs.onnx"]
            onnx.save(case.model, tmp_path / paths[-2])
            onnx.save(model_of_inputs(case), tmp_path / paths[-1])
    assert len(seen) > 120
    subprocess.run(
        [os.environ["KILNN_FAILING_ONNX"], *paths], cwd=tmp_path, check=True, timeout=550
    )


def test_the_backend_takes_inputs_in_order_or_by_name():
    model = model_of("(float[2] a, float[2] b) => (float[2] y) { y = Sub(a, b) }")
    a, b = random(2), random(2, seed=1)
    assert issubclass(onnx_backend.Backend, onnx.backend.base.Backend)
    assert_same(onnx_backend.run_model(model, [a, b])[0], a - b)
    assert_same(onnx_backend.prepare(model, threads=1).run({"b": b, "a": a})["y"], a - b)
    assert_same(onnx_backend.run_node(model.graph.node[0], [a, b])[0], a - b)
    with pytest.raises(ValueError, match=r"1 inputs are given, but the model takes \['a', 'b'\]"):
        onnx_backend.run_model(model, a)


def test_the_backend_says_what_it_supports():
    relu, det = (model_of(f"(float[2,2] x) => (y) {{ y = {op}(x) }}") for op in ("Relu", "Det"))
    assert onnx_backend.supports_device("CPU")
    assert onnx_backend.is_compatible(relu)
    assert not onnx_backend.is_compatible(relu, "CUDA")
    assert not onnx_backend.is_compatible(det)


def test_kilnn_alone_does_not_import_onnx():
    assert run_python("import sys, kilnn; print('onnx' in sys.modules)") == "False"
