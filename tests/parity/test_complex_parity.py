"""What PyTorch's samples leave out of complex tensors: dtypes, writes, autograd and printing."""

import itertools
import operator

import numpy as np
import pytest
import torch
from derivatives import assert_agree, normal

import tallow

Z, W, X = normal(3, 4, dtype="D"), normal(3, 4, seed=1, dtype="D"), normal(3, 4, seed=2)


def test_promotion():
    def results(T):
        dtypes = T.bool, T.int32, T.float32, T.float64, T.complex64, T.complex128
        values = [T.full(shape, 2).to(dtype) for dtype in dtypes for shape in ((), (2,))]
        is_complex = T.is_complex
        return [
            op(a, b)
            for a, b in itertools.product([*values, 3, 0.5, 2 - 1j], repeat=2)
            if any(is_complex(x) if T.is_tensor(x) else isinstance(x, complex) for x in (a, b))
            if T.is_tensor(a) or T.is_tensor(b)
            for op in (operator.add, operator.mul, operator.truediv, operator.eq, operator.pow)
        ]

    assert_agree(results, orders=0)


def written(T, z, w, x):
    y = z * 1
    y[0] = w[1]
    y[1:, ::2] *= w[:2, :2]
    y[x > 1] = 2j
    y[[2, 0], [1, 3]] += x[0, :2]
    y.mT[3].div_(w[:, 0])
    y.imag[1] = x[2]
    y.real = y.real * 3
    return y.mul_(w), y[..., None, T.tensor([1, 0])], y.clone().unsqueeze_(0).masked_fill_(x > 0, 1)


def hooked(T, z, w, x):
    y = z * w
    y.register_hook(lambda grad: grad * 2j)
    return y + T.complex(x, x)


def custom(T, z, w, x):
    class Scale(T.autograd.Function):
        @staticmethod
        def forward(ctx, a, factor):
            result = a * factor
            ctx.save_for_backward(a, factor, result)
            return result, a, factor * 2

        @staticmethod
        def backward(ctx, first, second, third):
            a, factor, result = ctx.saved_tensors
            assert first.is_complex() and result.is_complex() and not third.is_complex()
            return first * factor + second, (first * a.conj()).real + 2 * third

    with T.autograd.graph.saved_tensors_hooks(lambda t: t.clone(), lambda t: t):
        return Scale.apply(z * w, x)


def checkpointed(T, z, w, x):
    def part(a):
        return T.fft.fft(a * w).exp() * x

    return T.utils.checkpoint.checkpoint(part, z / 9, use_reentrant=False)


FUNCTIONS = {
    "arithmetic": lambda T, z, w, x: (z * w / (x + 1j) - 2 / z, z**3, z**w, 2**z, z**-1.5, x**w),
    "elementary": lambda T, z, w, x: [
        f(z) for f in (T.exp, T.log, T.sqrt, T.tanh, T.sigmoid, T.sgn, T.angle, T.abs, T.log1p)
    ],
    "products": lambda T, z, w, x: (
        z @ w.mH,
        T.einsum("ij,kj,...k", z, w, z.mT),
        T.polar(x.exp(), x),
    ),
    "broadcast products": lambda T, z, w, x: (w[0] * z, z.mT * w[0, 0], z[:, :1] * w[0], z * z),
    "magnitude overwritten": lambda T, z, w, x: (z.mT.abs().mul_(2), w[::2, 1:].abs()),
    "einsum": lambda T, z, w, x: T.einsum("...j,kj,kl->l...", z, w, z),
    "spread": lambda T, z, w, x: (z.var(1), z.std(), z.norm(1), T.cat([z, x]).mean(0)),
    "written": written,
    "hooked": hooked,
    "custom": custom,
    "checkpointed": checkpointed,
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_values_and_two_orders_of_gradient(name):
    import torch.utils.checkpoint  # noqa: F401

    assert_agree(FUNCTIONS[name], Z, W, X)


def test_magnitude_and_phase_have_finite_gradients_at_zero():
    values = np.array([0, -1, 1j, 0j])
    assert_agree(lambda T, z: (z.abs(), z.angle(), z.sgn(), z**2, z.abs() ** 2), values, orders=1)


def test_the_formulas_that_serve_without_numpy(monkeypatch):
    monkeypatch.setattr("tallow._complex.fused._has_numpy", lambda: False)
    assert_agree(lambda T, z, w: (z * w, z.abs(), (z * 0).abs()), Z, W, orders=1)


def test_a_gradient_edge_gives_and_takes_complex_gradients():
    def through_edges(T, z, w):
        y, grad = z.requires_grad_() * w, T.autograd.grad
        edge = T.autograd.graph.get_gradient_edge(y)
        return *grad(y.abs().sum(), edge, retain_graph=True), *grad(edge, z, w)

    assert_agree(through_edges, Z, W, orders=0)


def test_pairs_never_pass_for_a_real_gradient_nor_the_reverse():
    x = tallow.ones(3, 2, requires_grad=True)
    x.sum().backward()
    real_grad, x.data = x.grad, tallow.ones(3, dtype=tallow.cfloat)
    assert x.grad is None and real_grad.dtype is tallow.float32
    x.abs().sum().backward()
    x.data = tallow.ones(3)
    assert x.grad is None
    x.register_hook(print)
    with pytest.raises(RuntimeError, match="hooks"):
        x.data = tallow.ones(3, dtype=tallow.cfloat)
    layer = tallow.nn.Linear(3, 3, dtype=tallow.cfloat)
    layer.register_backward_hook(print)
    with pytest.raises(NotImplementedError, match="register_full_backward_hook"):
        layer(x.cfloat())


def test_large_and_small_values_neither_overflow_nor_underflow():
    values = np.array([1e30 + 2e30j, 1e-30 - 3e-30j, -4, 100j], "F")
    assert_agree(lambda T, z: (z / z.conj(), z.sgn(), z.log(), z.sqrt().angle()), values, orders=0)


@pytest.mark.parametrize(
    "values",
    [
        1.5 - 2j,
        [1j, 20],
        [[1e-9j, -2.5 + 1j]] * 2,
        normal(40, 30, dtype="D").tolist(),
        [],
        [np.nan],
    ],
)
@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_printing(values, dtype):
    ours, theirs = (T.tensor(values, dtype=getattr(T, dtype)) for T in (tallow, torch))
    assert repr(ours).replace("tallow", "torch") == repr(theirs)


@pytest.mark.parametrize(
    "call",
    [
        lambda T, z: z.sum().backward(),
        lambda T, z: z.backward(T.ones(2)),
        lambda T, z: z.abs().backward(z.detach()),
        lambda T, z: z.mul_(2),
        lambda T, z: T.ones(2).add_(z),
        lambda T, z: T.ones(2, 2) @ z,
        lambda T, z: z > 0,
        lambda T, z: z.relu(),
        lambda T, z: z.max(),
        lambda T, z: z.view(4),
        lambda T, z: T.ones(2).imag,
        lambda T, z: T.view_as_complex(T.ones(2, 3).T),
        lambda T, z: T.complex(T.ones(2), T.ones(2).double()),
        lambda T, z: T.exp(z.detach(), out=T.ones(2)),
        lambda T, z: setattr(z, "grad", T.ones(2, 2)),
        lambda T, z: float(z.detach()[0]),
        lambda T, z: T.linalg.eigh(z.outer(z.conj()) + T.eye(2))[1].imag.sum().backward(),
    ],
)
@pytest.mark.parametrize("T", [torch, tallow])
def test_bad_use_is_refused(T, call):
    with pytest.raises(RuntimeError):
        call(T, T.tensor([1 + 2j, 3j], requires_grad=True))
