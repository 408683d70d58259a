"""Matrix products. Linear layers and matmul come down to these, and so do their gradients."""

from torch import Tensor

from kilnn import _core
from kilnn.torch._host import CONTIGUOUS, HOST, MAKERS, Kernel, takes


def _product(addend: Tensor | None, a: Tensor, b: Tensor, beta: float, alpha: float) -> object:
    if not takes(a, b, addend) or alpha == 0:
        return None
    steps: list[tuple[str, object]] | None = None
    if addend is not None and (alpha != 1 or beta != 1):
        if beta == 0:  # the addend's shape still counts, but not its values
            addend.expand(*a.shape[:-1], b.shape[-1])
            steps = [("affine", alpha)]
        else:
            steps = [("affine", alpha), ("add", addend if beta == 1 else addend.float() * beta)]
        addend = None
    new = MAKERS[a.dtype, CONTIGUOUS]
    return _core.matmul(HOST, src=a, weights=b, bias=addend, post=steps, dst=new)


def addmm(
    addend: Tensor | None, a: Tensor, b: Tensor, *, beta: float = 1, alpha: float = 1
) -> object:
    return _product(addend, a, b, beta, alpha) if a.ndim == b.ndim == 2 else None


def baddbmm(
    addend: Tensor | None, a: Tensor, b: Tensor, *, beta: float = 1, alpha: float = 1
) -> object:
    is_batch = a.ndim == b.ndim == 3 and a.shape[0] == b.shape[0]
    return _product(addend, a, b, beta, alpha) if is_batch else None


def mm(a: Tensor, b: Tensor) -> object:
    return addmm(None, a, b)


def bmm(a: Tensor, b: Tensor) -> object:
    return baddbmm(None, a, b)


KERNELS: dict[str, Kernel] = {"mm": mm, "addmm": addmm, "bmm": bmm, "baddbmm": baddbmm}
