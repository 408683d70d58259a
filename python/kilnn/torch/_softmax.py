"""Softmax, log-softmax and their gradients."""

from functools import partial

import torch
from torch import Tensor

from kilnn import _core
from kilnn.torch._host import CONTIGUOUS, HOST, MAKERS, Kernel, takes


def softmax(log: bool, x: Tensor, axis: int, half_to_float: bool) -> object:
    if half_to_float or not takes(x):
        return None
    return _core.softmax(HOST, src=x, axis=axis, log=log, dst=MAKERS[x.dtype, CONTIGUOUS])


def softmax_backward(log: bool, grad: Tensor, y: Tensor, axis: int, dtype: torch.dtype) -> object:
    if dtype is not y.dtype or not takes(y, grad):
        return None
    new = MAKERS[dtype, CONTIGUOUS]
    return _core.softmax_backward(HOST, dst=y, dst_grad=grad, axis=axis, log=log, src_grad=new)


KERNELS: dict[str, Kernel] = {
    "_softmax": partial(softmax, False),
    "_softmax_backward_data": partial(softmax_backward, False),
    "_log_softmax": partial(softmax, True),
    "_log_softmax_backward_data": partial(softmax_backward, True),
}
