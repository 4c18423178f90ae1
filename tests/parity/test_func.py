"""Function transforms, held to PyTorch's results, histories and errors."""

import copy

import pytest
import torch
from distribution_rows import Maker
from torch.utils._pytree import tree_flatten

import tallow
from arrays import assert_close

BOTH = (tallow, torch)


def field(x, w):
    return (x @ w).tanh() * x.sum(-1, keepdim=True)


def energy(x, w):
    return field(x, w).square().sum()


def nested(pair, table):
    return {"sum": pair[0].sin() + table["b"], "parts": (pair[0] * pair[1].sum(), table["b"].exp())}


def network(m, norm=True):
    nn = m.T.nn
    layers = nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2) if norm else nn.GroupNorm(1, 2), nn.SiLU()
    model = nn.Sequential(*layers, nn.MaxPool2d(2), nn.Flatten(), nn.Linear(8, 3)).double()
    with m.T.no_grad():
        for p in model.parameters():
            p.copy_(m.T.tensor(m.rng.standard_normal(tuple(p.shape))))
    return model


def per_sample_gradients(m, f):
    model = network(m, norm=False)

    def loss(weights, x, y):
        return m.T.nn.functional.cross_entropy(f.functional_call(model, weights, x[None]), y[None])

    weights = {name: p.detach() for name, p in model.named_parameters()}
    return f.vmap(f.grad(loss), (None, 0, 0))(weights, m.real(4, 1, 6, 6), m.T.tensor([0, 2, 1, 1]))


def maml(m, f):
    model = network(m, norm=False)

    def loss(weights, x):
        return f.functional_call(model, weights, (x,)).sin().mean()

    def adapted_loss(weights, support, query):
        step = f.grad(loss)(weights, support)
        return loss({name: w - 0.1 * step[name] for name, w in weights.items()}, query)

    tasks, weights = m.real(2, 3, 2, 1, 6, 6), dict(model.named_parameters())
    m.leaves += weights.values()
    total = lambda w: f.vmap(adapted_loss, (None, 0, 0))(w, *tasks).mean()  # noqa: E731
    return total(weights), f.grad(total)(weights)


def ensemble(m, f):
    models = [network(m) for _ in range(3)]
    weights, buffers = f.stack_module_state(models)
    m.leaves += weights.values()
    run = lambda w, b, x: f.functional_call(models[0], (w, b), (x,))  # noqa: E731
    logits = f.vmap(run, (0, 0, None))(weights, buffers, m.real(4, 1, 6, 6))
    return logits, buffers, dict(models[0].named_buffers())


def closure(m, f):
    w = m.real(3, 3)
    return f.grad_and_value(lambda x: (energy(x, w), [x + 1, w + 1]), has_aux=True)(
        m.real(2, 3).detach()
    )


def tangent_of_a_network(m, f):
    model = network(m, norm=False)
    m.leaves += model.parameters()
    return f.jvp(model, (m.real(2, 1, 6, 6),), (m.real(2, 1, 6, 6),))


def partly_frozen(m, w):
    """Under no_grad: a parameter, writes in place, a transform from NumPy and an inner gradient."""

    def function(x):
        with m.T.no_grad():
            frozen = (x @ w).sin().T.mul_(2)
            frozen[0] += m.T.fft.fft(x[0]).abs()[:2]
            slope = m.T.func.grad(lambda y: y.pow(3).sum())(x)
        return (x * frozen.T * slope).sum() + (x @ w).square().sum()

    return function


def constant_inside(m, f):
    return f.grad(partly_frozen(m, m.real(3, 3)))(m.real(2, 3))


def tangents_pass_no_grad(m, f):
    function, x, v = partly_frozen(m, m.real(3, 3)), m.real(2, 3), m.real(2, 3)
    along = lambda x: f.jvp(function, (x,), (v,))[1]  # noqa: E731
    return *f.jvp(function, (x,), (v,)), f.jacfwd(along)(x), f.hessian(function)(x)


def dual_numbers_without_recording(m, f):
    ad, model = m.T.autograd.forward_ad, network(m, norm=False)
    with m.T.no_grad(), ad.dual_level():
        x = ad.make_dual(m.real(2, 1, 6, 6), m.real(2, 1, 6, 6))
        return tuple(y.detach() for y in ad.unpack_dual(model(x.relu_())))


def tangent_of_a_gradient(m, f):
    ad, w = m.T.autograd.forward_ad, m.real(3, 3).detach().requires_grad_()
    with m.T.enable_grad(), ad.dual_level():
        x = ad.make_dual(m.real(2, 3), m.real(2, 3))
        (slope,) = m.T.autograd.grad(energy(x, w), w)
        return ad.unpack_dual(slope).tangent.detach()


def dual_numbers(m, f):
    ad, w = m.T.autograd.forward_ad, m.real(3, 3)
    with m.T.enable_grad(), ad.dual_level():
        x = ad.make_dual(m.real(2, 3), m.real(2, 3))
        y = field(x, w)
        again = ad.unpack_dual(ad.unpack_dual(y).primal * x)
        assert ad.unpack_dual(w).tangent is None
        found = *ad.unpack_dual(y), *again
    assert ad.unpack_dual(y).tangent is None
    return found


PROGRAMS = {
    "grad": lambda m, f: f.grad(energy)(m.real(2, 3), w=m.real(3, 3)),
    "two arguments": lambda m, f: f.grad(energy, (-1, 0))(m.real(2, 3), m.real(3, 3)),
    "one tensor twice": lambda m, f: f.grad(energy, (0, 1))(*[m.real(3, 3)] * 2),
    "unused": lambda m, f: f.grad(lambda x, y: x.sum() ** 2, (0, 1))(m.real(2), m.real(3)),
    "third order": lambda m, f: f.grad(f.grad(f.grad(lambda x: x.sin() * x.exp())))(m.real()),
    "levels stay apart": lambda m, f: f.grad(lambda x: x * f.grad(lambda y: x * y * y)(x))(
        m.real()
    ),
    "vjp": lambda m, f: f.vjp(field, m.real(2, 3), m.real(3, 4))[1](m.real(2, 4)),
    "mapped vjp": lambda m, f: f.vmap(f.vjp(m.T.sin, m.real(3).detach())[1])(m.real(2, 3)),
    "vjp's aux": lambda m, f: f.vjp(lambda x: (x.sin(), x.cos()), m.real(3), has_aux=True)[::2],
    "jvp": lambda m, f: f.jvp(field, (m.real(2, 3), m.real(3, 4)), (m.real(2, 3), m.real(3, 4))),
    "jvp in place": lambda m, f: f.jvp(
        lambda x: (1 * x).relu_().mul_(x), (m.real(5).detach(),), (m.real(5).detach(),)
    ),
    "jvp of grad": lambda m, f: f.jvp(
        f.grad(lambda x: energy(x, x)), (m.real(3, 3),), (m.real(3, 3),)
    ),
    "jacrev": lambda m, f: f.jacrev(nested, (0, 1))([m.real(2), m.real(3)], {"b": m.real(2)}),
    "jacfwd": lambda m, f: f.jacfwd(nested, (0, 1))([m.real(2), m.real(3)], {"b": m.real(2)}),
    "jacfwd twice": lambda m, f: f.jacfwd(f.jacfwd(field))(m.real(1, 2), m.real(2, 3)),
    "jacrev's aux": lambda m, f: f.jacrev(lambda x: (x.cumsum(0).sin(), x * 2), has_aux=True)(
        m.real(3)
    ),
    "hessian": lambda m, f: f.hessian(energy, (0, 1))(m.real(1, 2), m.real(2, 2)),
    "mapped hessian": lambda m, f: f.vmap(f.hessian(energy), (0, None))(m.real(4, 2), m.real(2, 2)),
    "dims": lambda m, f: m.T.vmap(field, (-1, 1), 2)(m.real(2, 3, 5), m.real(3, 5, 4)),
    "nested dims": lambda m, f: f.vmap(nested, ([0, None], {"b": 1}), {"sum": 1, "parts": 0})(
        [m.real(4, 2), m.real(3)], {"b": m.real(2, 4)}
    ),
    "outer product": lambda m, f: f.vmap(f.vmap(m.T.mul, (None, 0)), (0, None))(
        m.real(2), m.real(3)
    ),
    "unmapped result": lambda m, f: f.vmap(lambda x, y: (x + y, 2 * y), (0, None), (0, None))(
        m.real(2, 3), m.real(3)
    ),
    "empty batch": lambda m, f: f.vmap(m.T.sin)(m.real(0, 3)),
}
for program in (
    per_sample_gradients,
    maml,
    ensemble,
    closure,
    tangent_of_a_network,
    constant_inside,
    tangents_pass_no_grad,
    dual_numbers_without_recording,
    tangent_of_a_gradient,
    dual_numbers,
):
    PROGRAMS[program.__name__] = program


def as_tuples(tree):
    if isinstance(tree, dict):
        return {key: as_tuples(value) for key, value in tree.items()}
    return tuple(map(as_tuples, tree)) if isinstance(tree, list | tuple) else tree


@pytest.mark.parametrize("mode", ["plain", "requires_grad", "no_grad"])
@pytest.mark.parametrize("name", PROGRAMS)
def test_results_and_their_own_gradients(name, mode):
    def run(T):
        m = Maker(T, requires_grad=mode != "plain")
        with T.set_grad_enabled(mode != "no_grad"):
            results, spec = tree_flatten(as_tuples(PROGRAMS[name](m, T.func)))
        assert all(x.grad is None for x in m.leaves)
        total = sum(y.sin().sum() for y in results)
        leaves = [x for x in m.leaves if x.requires_grad]
        grads = [None] * len(leaves)
        if total.requires_grad:
            grads = T.autograd.grad(total, leaves, allow_unused=True)
        grads = [T.zeros_like(x) if g is None else g for g, x in zip(grads, leaves, strict=True)]
        return results + grads, spec, total.requires_grad

    (ours, *our_form), (theirs, *their_form) = map(run, BOTH)
    assert our_form == their_form
    for i, (a, b) in enumerate(zip(ours, theirs, strict=True)):
        assert a.shape == tuple(b.shape)
        assert_close(a, b, f"result or gradient {i}", 1e-10, scale=1)


def test_a_tangent_through_batch_norm_has_the_gradient_of_finite_differences():
    """PyTorch's takes the batch's statistics for constants."""
    m, f = Maker(tallow), tallow.func
    model, tangent = f.replace_all_batch_norm_modules_(network(m)), m.real(2, 1, 6, 6)
    assert not list(model.buffers())
    assert tallow.autograd.gradcheck(
        lambda x: f.jvp(model, (x,), (tangent,))[1], m.real(2, 1, 6, 6)
    )


def test_gradients_within_inference_mode():
    with tallow.inference_mode():
        x = tallow.arange(3.0)
        assert_close(tallow.func.grad(lambda x: x.sin().sum())(x), x.cos())
        assert_close(tallow.func.jacrev(tallow.sin)(x), x.cos().diag())
        assert_close(tallow.func.jvp(tallow.sin, (x,), (x,))[1], x * x.cos())


def test_a_hook_changes_gradients_but_not_tangents():
    def tripled(x):
        y = x.sin()
        y.register_hook(lambda grad: 3 * grad)
        return y * 1

    x = tallow.arange(3.0, requires_grad=True)
    y, tangent = tallow.func.jvp(tripled, (x,), (tallow.ones(3),))
    assert_close(tangent, x.cos())
    assert_close(tallow.autograd.grad(y.sum(), x)[0], 3 * x.cos())


def test_a_custom_function_under_no_grad_passes_tangents():
    class Cube(tallow.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return tallow.from_numpy(x.numpy() ** 3)

        backward = staticmethod(lambda ctx, grad: 3 * ctx.saved_tensors[0] ** 2 * grad)

    x = tallow.arange(3.0)
    assert_close(tallow.func.jvp(tallow.no_grad()(Cube.apply), (x,), (x,))[1], 3 * x**3)


@pytest.mark.parametrize(
    "write",
    [
        lambda x, other: x.clamp_(0, 0.5),
        lambda x, other: x.view(-1).zero_(),
        lambda x, other: tallow.nn.functional.relu(x, inplace=True),
        lambda x, other: other.add_(x),
    ],
)
def test_a_write_that_would_part_tangent_from_gradient_is_refused(write):
    x, other = tallow.ones(3), tallow.zeros(3)
    with pytest.raises(RuntimeError, match="in.place"):
        tallow.func.jvp(lambda x: tallow.no_grad()(write)(x, other), (x,), (x,))
    assert not other.any() and not tallow.overrides.has_torch_function((x,))


def test_linearize_is_jvp_for_any_tangent():
    m = Maker(tallow, requires_grad=False)
    point = m.real(2, 3), m.real(3, 4)
    value, linear = tallow.func.linearize(field, *point)
    for tangents in [(m.real(2, 3), m.real(3, 4)) for _ in range(2)]:
        expected = torch.func.jvp(
            field, *(tuple(torch.tensor(x.numpy()) for x in xs) for xs in (point, tangents))
        )
        assert_close(value, expected[0])
        assert_close(linear(*tangents), expected[1])


@pytest.mark.parametrize("is_marked", [False, True])
def test_a_backward_that_cannot_be_differentiated_gives_no_tangent(is_marked):
    def backward(ctx, grad):
        return tallow.from_numpy(2 * grad.detach().numpy())

    class Double(tallow.autograd.Function):
        forward = staticmethod(lambda ctx, x: 2 * x)

    Double.backward = staticmethod(
        tallow.autograd.function.once_differentiable(backward) if is_marked else backward
    )
    with pytest.raises(RuntimeError, match="differentiable"):
        tallow.func.jvp(lambda x: Double.apply(x) + x, (tallow.ones(2),), (tallow.ones(2),))


@pytest.mark.parametrize("T", BOTH)
def test_randomness(T):
    def noisy(x):
        return T.nn.functional.dropout(x) + T.rand(())

    same, different = (
        T.vmap(noisy, randomness=how)(T.ones(3, 40)) for how in ("same", "different")
    )
    assert same[0].equal(same[2]) and not different[0].equal(different[2])
    assert not same.equal(T.vmap(noisy, randomness="same")(T.ones(3, 40)))
    with pytest.raises(RuntimeError, match="randomness"):
        T.vmap(noisy)(T.ones(3, 40))


def tied(T):
    class Tied(T.nn.Module):
        def __init__(self):
            super().__init__()
            self.a = self.b = T.nn.Parameter(T.tensor(1.0))
            self.register_buffer("calls", T.tensor(0.0))
            self.offset = T.tensor(0.0)

        def forward(self, x=0, fails=False):
            self.calls = self.calls + 1
            if fails:
                raise KeyError("forward")
            return x + self.a + 10 * self.b + self.offset

    return Tied()


@pytest.mark.parametrize("T", BOTH)
def test_functional_call_ties_writes_back_and_restores(T):
    model, call = tied(T), T.func.functional_call
    before, two = copy.copy(dict(model.named_parameters(remove_duplicate=False))), T.tensor(2.0)
    state = {"a": two, "calls": T.tensor(5.0)}
    assert call(model, state, strict=True) == 22 and state["calls"] == 6 and state["a"] is two
    assert call(model, state, (100,), tie_weights=False) == 112
    assert call(model, [state, {"offset": two}], kwargs={"x": 100}) == 124
    with pytest.raises(KeyError, match="forward"):
        call(model, state | {"extra": two}, kwargs={"fails": True})
    with pytest.raises(AttributeError):
        call(model, {"a": two, "absent.weight": two})
    assert model.a is model.b is before["a"] and model.calls == 0 == model.offset
    assert not hasattr(model, "extra") and list(model.state_dict()) == ["a", "b", "calls"]


def on_tied(m, state, **options):
    return m.T.func.functional_call(tied(m.T), state, **options)


REFUSED = {
    "vector result": lambda m, f: f.grad(m.T.sin)(m.real(1)),
    "tuple result": lambda m, f: f.grad(lambda x: (x, x))(m.real()),
    "no aux": lambda m, f: f.grad(m.T.sin, has_aux=True)(m.real()),
    "argnums": lambda m, f: f.grad(m.T.sin, 1)(m.real()),
    "repeated argnums": lambda m, f: f.grad(m.T.mul, (0, -2))(m.real(), m.real()),
    "integers": lambda m, f: f.grad(m.T.sum)(m.T.arange(3)),
    "a number": lambda m, f: f.grad(m.T.sin)(1.0),
    "integer result": lambda m, f: f.vjp(m.T.argmax, m.real(3)),
    "cotangents": lambda m, f: f.vjp(m.T.sin, m.real(3))[1]((m.real(3),)),
    "cotangent's shape": lambda m, f: f.vjp(m.T.sin, m.real(3))[1](m.real(2)),
    "primals": lambda m, f: f.jvp(m.T.sin, m.real(3), m.real(3)),
    "tangent's shape": lambda m, f: f.jvp(m.T.sin, (m.real(3),), (m.real(2),)),
    "strict": lambda m, f: f.jvp(lambda x: m.T.ones(1), (m.real(3),), (m.real(3),), strict=True),
    "sizes": lambda m, f: f.vmap(m.T.add)(m.real(2), m.real(3)),
    "in_dims": lambda m, f: f.vmap(m.T.add, (0,))(m.real(2), m.real(2)),
    "dimension": lambda m, f: f.vmap(m.T.sin, 1)(m.real(2)),
    "nothing mapped": lambda m, f: f.vmap(m.T.sin, (None,))(m.real(2)),
    "mapped number": lambda m, f: f.vmap(m.T.add)(m.real(2), 1),
    "out_dims": lambda m, f: f.vmap(m.T.sin, 0, (0, 0))(m.real(2)),
    "varying result": lambda m, f: f.vmap(m.T.sin, 0, None)(m.real(2)),
    "result": lambda m, f: f.vmap(lambda x: 1)(m.real(2)),
    "randomness": lambda m, f: f.vmap(m.T.sin, randomness="some"),
    "chunks": lambda m, f: f.vmap(m.T.sin, chunk_size=0)(m.real(2)),
    "tied": lambda m, f: on_tied(m, {"a": m.real(), "b": m.real()}),
    "missing": lambda m, f: on_tied(m, {"a": m.real()}, strict=True),
    "overlap": lambda m, f: on_tied(m, [{"a": m.real()}] * 2),
    "not a tensor": lambda m, f: on_tied(m, {"a": 1.0}),
    "modes": lambda m, f: f.stack_module_state([tied(m.T), tied(m.T).eval()]),
    "no level": lambda m, f: m.T.autograd.forward_ad.make_dual(m.real(), m.real()),
    "assertion": lambda m, f: m.T._assert_async(m.T.tensor(0), "message"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_errors(case):
    with pytest.raises((ValueError, RuntimeError, TypeError)) as theirs:
        REFUSED[case](Maker(torch), torch.func)
    with pytest.raises(theirs.type):
        REFUSED[case](Maker(tallow), tallow.func)
