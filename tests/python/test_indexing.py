"""Indexing against NumPy, and the operations of detectors against torchvision."""

import numpy as np
import torch
import torchvision
from hypothesis import given
from hypothesis import strategies as st
from support import arrays, assert_close, assert_same, random, shapes

import kilnn


@given(st.data(), shapes(1), st.booleans())
def test_top_k_gather_and_scatter(data, shape, largest):
    x, axis = data.draw(arrays(shape)), data.draw(st.integers(-len(shape), len(shape) - 1))
    k = data.draw(st.integers(0, shape[axis]))
    values, indices = kilnn.top_k(x, k, axis, largest=largest)
    order = np.argsort(-x if largest else x, axis, kind="stable")
    assert_same(indices, order.take(np.arange(k), axis))
    assert_same(values, np.take_along_axis(x, indices, axis))
    assert_same(kilnn.gather(x, indices, axis), values)
    expected = x.copy()
    np.put_along_axis(expected, indices, 2 * values, axis)
    assert_same(kilnn.scatter(x, indices, values, axis, combine="add"), expected)


@given(st.data(), shapes(2), st.integers(-2, 2))
def test_nonzero_cumsum_and_triangles(data, shape, k):
    x = data.draw(arrays(shape, np.int32))
    for ours, theirs in zip(kilnn.nonzero(x > 0), np.nonzero(x > 0), strict=True):
        assert_same(ours, theirs)
    for axis in (None, k % len(shape)):
        assert_same(kilnn.cumsum(x, axis), np.cumsum(x, axis))
    assert_same(kilnn.triu(x, k), np.triu(x, k))
    assert_same(kilnn.tril(x, k), np.tril(x, k))


def test_coordinates():
    x, places = random(3, 4, 5), [[2, 1], [0, -1]]
    assert_same(kilnn.gather_nd(x, places), x[[2, 0], [1, -1]])
    expected = x.copy()
    expected[[2, 0], [1, -1]] = random(2, 5)
    assert_same(kilnn.scatter_nd(x, places, random(2, 5)), expected)


def test_detection():
    corners = 4 * np.abs(random(30, 2))
    boxes = torch.from_numpy(np.hstack([corners, corners + 3]))
    scores, x = torch.from_numpy(random(30)), torch.from_numpy(random(1, 3, 12, 12))
    kept = kilnn.non_max_suppression(boxes[None], scores[None, None], 0.3)
    assert_same(kept[:, 2], torchvision.ops.nms(boxes, scores, 0.3).numpy())
    expected = torchvision.ops.roi_align(x, [boxes], 2, 0.5, aligned=True)
    assert_close(kilnn.roi_align(x, boxes, [0] * 30, 2, 0.5, aligned=True), expected)
