"""Products of vectors, matrices and tensors."""

import numpy as np

from .row import given, real, refuses, row

for left, right in [
    ((7, 19), (19, 35)),
    ((19,), (19, 5)),
    ((7, 19), (19,)),
    ((19,), (19,)),
    ((2, 1, 3, 4), (3, 4, 5)),
    ((2, 3, 4), (4, 5)),
    ((4,), (2, 4, 5)),
    ((3, 0), (0, 2)),
    ((0, 3), (3, 2)),
]:
    row("matmul", np.matmul, real(*left), real(*right)).integers()
row("mm", np.matmul, real(13, 5), real(5, 17))
row("bmm", np.matmul, real(3, 7, 5), real(3, 5, 9))
row("dot", np.dot, real(37), real(37))
row("F.linear", lambda x, w, b: x @ w.T + b, real(2, 3, 19), real(17, 19), real(17))
row("F.linear", lambda x, w: x @ w.T, real(19), real(5, 19))
refuses(RuntimeError, "matmul", real(2, 3), real(2, 3)).saying("as many columns")
refuses(RuntimeError, "matmul", real(), real(3)).saying("at least one dimension")
refuses(RuntimeError, "matmul", real(2, 2, 3), real(3, 3, 2)).saying(
    "leading dimensions do not broadcast"
)
refuses(RuntimeError, "matmul", real(1, 1), given([[1.0]], "float64")).saying(
    "the other factor is float64"
)
refuses(RuntimeError, "mm", real(3), real(3, 2)).saying("needs two of 2 dimensions")
refuses(RuntimeError, "bmm", real(1, 2, 3), real(2, 3, 2)).saying("one batch size")
refuses(RuntimeError, "dot", real(2), real(3)).saying("[2] and [3] cannot be multiplied")
refuses(RuntimeError, "F.linear", real(2, 3), real(4, 2)).saying("has 3 features")
refuses(RuntimeError, "F.linear", real(2, 3), real(4, 3), real(3)).saying("bias is [3]")
row("F.linear", lambda x, w, b: x @ w + b, real(19), real(19), real())
row("F.linear", lambda x, w, b: x @ w.T + b, real(3, 7), real(5, 7), real(3, 1))
row("Tensor.__rmatmul__", lambda x, a: a @ x, real(3, 4), real(2, 3))

row("mv", np.matmul, real(5, 19), real(19)).integers()
row("outer", np.outer, real(5), real(19)).integers()
row("inner", np.inner, real(2, 3, 7), real(4, 7)).integers()
row("kron", np.kron, real(2, 3), real(2, 4, 5)).integers()
row("cross", lambda x, y: np.cross(x, y, axis=1), real(2, 3, 3), real(1, 3, 3)).integers()
row("linalg.cross", np.cross, real(3, 3), real(3, 3))
row("trace", np.trace, real(4, 6)).integers()
refuses(RuntimeError, "mv", real(2, 3), real(3, 1)).saying("needs 2 and 1 dimensions")
refuses(RuntimeError, "outer", real(2, 3), real(3)).saying("needs 1 and 1 dimensions")
refuses(RuntimeError, "inner", real(2, 3), real(1)).saying("must end in the same size")
refuses(RuntimeError, "cross", real(2, 4), real(2, 4)).saying("vectors of length 3")
refuses(RuntimeError, "trace", real(2, 2, 2)).saying("must be a matrix")


def blend(x, a, b, beta=1, alpha=1):
    product = a @ b if a.ndim == 2 or x.ndim == 3 else (a @ b).sum(0)
    return (beta * x if beta else 0) + alpha * product


row("addmm", blend, real(3, 5), real(3, 7), real(7, 5), beta=2, alpha=3).integers()
row("addmm", blend, real(5), real(3, 7), real(7, 5))
row("addmm", blend, given([[np.nan]]), real(3, 7), real(7, 5), beta=0)
row("addmv", blend, real(3), real(3, 7), real(7), alpha=0.5)
row("baddbmm", blend, real(2, 3, 5), real(2, 3, 7), real(2, 7, 5), beta=0.5)
row("addbmm", blend, real(3, 5), real(2, 3, 7), real(2, 7, 5), alpha=-0.5)
for name, shapes in {
    "addmm": [(3, 5), (3, 7), (7, 5)],
    "addmv": [(3,), (3, 7), (7,)],
    "baddbmm": [(2, 3, 5), (2, 3, 7), (2, 7, 5)],
    "addbmm": [(3, 5), (2, 3, 7), (2, 7, 5)],
}.items():
    x, a, b = (real(*shape) for shape in shapes)

    def numbers_first(T, *args, name=name):
        return getattr(T, name)(*args)

    row(name, lambda k, x, m, a, b: blend(x, a, b, k, m), 2, x, 3, a, b).via(numbers_first)
    row(name, lambda k, x, a, b: blend(x, a, b, k), 2, x, a, b).via(numbers_first)
    row(f"Tensor.{name}", lambda x, beta, alpha, a, b: blend(x, a, b, beta, alpha), x, 2, 3, a, b)
    row(f"Tensor.{name}", lambda x, beta, a, b: blend(x, a, b, beta), x, 2, a, b)
refuses(RuntimeError, "addmm", real(2, 3, 5), real(3, 7), real(7, 5)).saying(
    "does not broadcast to the product's"
)

for equation, *shapes in [
    ("bij,bjk->bik", (2, 3, 7), (2, 7, 5)),
    ("iji->j", (3, 4, 3)),
    ("Kb,ab", (3, 4), (5, 4)),
    ("...i, j...i -> ...j", (3, 1, 4), (2, 5, 4)),
    ("ij,ij->ij", (3, 1), (3, 4)),
    ("ij,jk->ik", (3, 0), (0, 2)),
]:
    row("einsum", np.einsum, equation, *(real(*shape) for shape in shapes)).covers("_einsum")
row("einsum", np.einsum, "ab,cb,ce,ad->ea", real(2, 3), real(4, 3), real(4, 5), real(2, 2))
row("einsum", np.einsum, real(3, 4), [0, 1], real(4, 5), [1, ...], [..., 0])
for equation, complaint in [
    ("ij,jk", "is not for 1 operands"),
    ("i", "gives it 1 subscripts"),
    ("i1", 'cannot read the equation at "1"'),
    ("ij->k", "each be some operand's"),
    ("ij->ii", "must be distinct"),
    ("ii", "differ in size"),
    ("i.j", 'cannot read the equation at ".j"'),
    ("ij->i->j", 'subscripts, "i->j"'),
]:
    refuses(RuntimeError, "einsum", equation, real(2, 3)).saying(complaint)
refuses(RuntimeError, "einsum", "i,i", real(2), real(3)).saying(
    "does not broadcast with the size 2"
)
refuses(ValueError, "einsum", real(2), [52]).saying("an int in [0, 52)")
row("tensordot", np.tensordot, real(2, 3, 4), real(3, 4, 5)).covers("_tensordot").integers()
row("tensordot", np.tensordot, real(2, 3, 4), real(4, 5, 2), ([0, -1], [2, 0]))
refuses(RuntimeError, "tensordot", real(2, 3), real(2, 3), 1).saying(
    "does not broadcast with the size 3"
)
refuses(RuntimeError, "tensordot", real(2, 3), real(3), 2).saying("cannot sum over 2 dimensions")


def cdist(x, y, p=2):
    return np.linalg.norm(x[..., :, None, :] - y[..., None, :, :], p, -1)


NO_SECOND = "it has no second derivative there"
for rows, p in [(4, 2.0), (30, 2.0), (4, 1.0), (4, 3.0)]:
    row("cdist", cdist, real(2, rows, 5), real(3, 5), p).only("float32", "float64").unlike_pytorch(
        second_order=NO_SECOND
    )
refuses(RuntimeError, "cdist", real(2, 3), real(2, 4)).saying("[2, 3] and [2, 4]")
refuses(RuntimeError, "cdist", real(2, 3), real(2, 3), -1.0).saying("p = -1")
