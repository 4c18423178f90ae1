"""Distributions, held to PyTorch's values, gradients and errors. See also test_sampling.py."""

import copy
import io
import itertools
import pickle
import warnings

import numpy as np
import pytest
import torch
from distribution_rows import FAMILIES, TRANSFORMS, Maker

import tallow
from arrays import assert_close, dtype_of

BOTH = (tallow, torch)
# PyTorch's trigamma, and so its gradient of digamma, has nine digits.
TOLERANCE = 1e-8


def outcome(maker, compute):
    """The result and its gradients for the maker's leaves, or None if it is not defined."""
    try:
        result = compute()
    except NotImplementedError:
        return None
    found = [result]
    if result.requires_grad and result.isfinite().all():
        weights = maker.T.tensor(np.random.default_rng(5).uniform(1, 2, tuple(result.shape)))
        total = (result * weights).sum()
        grads = maker.T.autograd.grad(total, maker.leaves, retain_graph=True, allow_unused=True)
        found += [0 * x if g is None else g for g, x in zip(grads, maker.leaves, strict=True)]
    return found


def assert_agree(build, compute, what):
    """`build` takes a Maker. Wherever PyTorch has a result, tallow has the same."""
    ours, theirs = (outcome(m, lambda m=m: compute(m, build(m))) for m in map(Maker, BOTH))
    if theirs is None:
        return False
    assert ours is not None, what
    assert (dtype_of(ours[0]), ours[0].shape) == (dtype_of(theirs[0]), tuple(theirs[0].shape)), what
    if ours[0].requires_grad and theirs[0].requires_grad:
        assert len(ours) == len(theirs)
    for i, (a, b) in enumerate(zip(ours, theirs, strict=False)):
        assert_close(a, b, f"{what}, result or gradient {i}", TOLERANCE, scale=1)
    assert ours[0].requires_grad == theirs[0].requires_grad or not any(
        g.any() for g in ours[1:] + theirs[1:]
    ), what
    return True


def events_of(family, shape=(4,)):
    torch.manual_seed(0)
    return FAMILIES[family](Maker(torch)).sample(shape).numpy()


def at(maker, events, distribution):
    return maker.leaf(events) if not distribution.support.is_discrete else maker.T.tensor(events)


# PyTorch has seven digits of the first two, and its Kumaraswamy's mode lacks a root. The next tests
# hold these to their definitions.
CHECKED_APART = {
    "Multinomial": ["entropy"],
    "VonMises": ["variance", "stddev", "log_prob"],
    "Kumaraswamy": ["mode"],
}


@pytest.mark.parametrize("family", FAMILIES)
def test_properties_and_densities(family):
    events = events_of(family)
    checks = {
        name: lambda m, d, name=name: getattr(d, name)
        for name in [
            "mean",
            "mode",
            "variance",
            "stddev",
            *FAMILIES[family](Maker(torch)).arg_constraints,
        ]
    }
    checks |= {
        "entropy": lambda m, d: d.entropy(),
        "log_prob": lambda m, d: d.log_prob(at(m, events, d)),
        "cdf": lambda m, d: d.cdf(at(m, events, d)),
        "icdf": lambda m, d: d.icdf(m.unit(4, *d.batch_shape, *d.event_shape)),
        "outcomes": lambda m, d: d.enumerate_support(),
        "unexpanded outcomes": lambda m, d: d.enumerate_support(expand=False),
    }
    for name in CHECKED_APART.get(family.split()[0], ()):
        del checks[name]
    if family in ("Gamma", "Chi2", "InverseGamma"):  # PyTorch has no gradient for the shape
        checks["cdf"] = lambda m, d: d.cdf(m.T.tensor(events)).detach()
    compared = [
        name for name, check in checks.items() if assert_agree(FAMILIES[family], check, name)
    ]
    assert {"log_prob", "mean"} & set(compared)


def test_properties_that_are_sums_over_the_support():
    counts = [(a, b, 6 - a - b) for a in range(7) for b in range(7 - a)]
    d = FAMILIES["Multinomial"](Maker(tallow))
    logs = d.log_prob(tallow.tensor(counts).double().unsqueeze(1))
    assert_close(d.entropy(), -(logs.exp() * logs).sum(0), tolerance=1e-12)
    d, step = FAMILIES["VonMises"](Maker(tallow)), 2 * np.pi / 64
    angles = step * tallow.arange(64).double().view(-1, 1, 1)
    masses = d.log_prob(angles).exp() * step
    assert_close(masses.sum(0), np.ones((2, 3)), tolerance=1e-12)
    assert_close(d.variance, 1 - (masses * (angles - d.loc).cos()).sum(0), tolerance=1e-12)


def test_a_scale_that_an_event_shares_counts_for_each_element():
    t, x = (
        tallow.distributions.AffineTransform(0, tallow.tensor([2.0]), event_dim=1),
        tallow.ones(3),
    )
    assert t.log_abs_det_jacobian(x, t(x)).item() == pytest.approx(np.log(8))


@pytest.mark.parametrize("family", ["Kumaraswamy", "Weibull", "FisherSnedecor", "InverseGamma"])
def test_modes_are_peaks(family):
    d = getattr(tallow.distributions, family)(tallow.tensor(3.0).double(), 5.0)
    assert d.log_prob(d.mode) > max(d.log_prob(d.mode + step) for step in (-1e-4, 1e-4))


@pytest.mark.parametrize("family", FAMILIES)
def test_shapes_flags_and_expansion(family):
    def facts(d):
        sample = d.sample((2, 1))
        flags = d.has_enumerate_support, d.support.is_discrete, d.support.event_dim
        return (
            [list(x) for x in (d.batch_shape, d.event_shape, sample.shape)],
            dtype_of(sample),
            flags,
        )

    ours, theirs = (FAMILIES[family](Maker(T)) for T in BOTH)
    assert facts(ours) == facts(theirs)
    assert ours.has_rsample == theirs.has_rsample
    assert list(ours.arg_constraints) == list(theirs.arg_constraints)
    assert repr(ours).partition("(")[0] == type(theirs).__name__
    assert ours.sample((0,)).shape == (0, *ours.batch_shape, *ours.event_shape)

    events, batch = tallow.tensor(events_of(family, (5,))), (5, *ours.batch_shape)
    wider = ours.expand(batch)
    assert type(wider) is type(ours) and facts(wider) == facts(theirs.expand(batch))
    assert_close(wider.log_prob(events), ours.log_prob(events), tolerance=1e-12)
    assert wider.log_prob(events[0]).shape == batch
    for name in ours.arg_constraints.keys() - {"total_count"}:
        assert getattr(wider, name).shape[: len(batch)] == batch
    with pytest.raises(RuntimeError):
        wider.expand((4, *ours.batch_shape))

    with tallow.no_grad():
        plain = FAMILIES[family](Maker(tallow, requires_grad=False))
    for twin in (copy.deepcopy(plain), pickle.loads(pickle.dumps(plain))):
        assert_close(twin.log_prob(events), ours.log_prob(events), tolerance=0)


# PyTorch builds these from inner distributions, which tallow's lack.
ONLY_FROM_PYTORCH = ("Half", "Gumbel", "Weibull", "Pareto", "Kumar", "Student", "Fisher", "Multi")


@pytest.mark.parametrize("family", FAMILIES)
def test_a_saved_distribution_crosses(family):
    events = events_of(family)
    directions = [(torch, tallow)] + [(tallow, torch)] * (not family.startswith(ONLY_FROM_PYTORCH))
    for writer, reader in directions:
        stream, saved = io.BytesIO(), FAMILIES[family](Maker(writer, requires_grad=False))
        writer.save(saved, stream)
        loaded = reader.load(io.BytesIO(stream.getvalue()), weights_only=False)
        assert loaded.expand((4, *loaded.batch_shape)).sample().shape == events.shape
        native = FAMILIES[family](Maker(reader))
        assert_close(loaded.log_prob(reader.tensor(events)), native.log_prob(reader.tensor(events)))


def test_divergences_between_all_pairs():
    compared = 0
    members = {name: FAMILIES[name](Maker(torch)) for name in FAMILIES}
    for (first, p), (second, q) in itertools.product(members.items(), repeat=2):
        if (p.batch_shape, p.event_shape) != (q.batch_shape, q.event_shape):
            continue
        try:
            torch.distributions.kl_divergence(p, q)
        except NotImplementedError:
            continue
        compared += assert_agree(
            lambda m, first=first, second=second: (FAMILIES[first](m), FAMILIES[second](m)),
            lambda m, pair: m.D.kl_divergence(*pair),
            f"{first} from {second}",
        )
    assert compared > 120


EDGES = {
    "masked entropy": lambda m: m.D.Categorical(logits=m.leaf([0, -np.inf, 1])).entropy(),
    "masked counts": lambda m: m.D.Multinomial(3, logits=m.leaf([0, -np.inf, 1])).log_prob(
        m.T.tensor([1.0, 0, 2]).double()
    ),
    "certain trial": lambda m: m.D.Bernoulli(m.leaf([0, 1.0])).log_prob(m.T.ones(2).double()),
    "certain trials": lambda m: m.D.Binomial(4, m.leaf([0, 1.0])).log_prob(
        m.T.tensor([0, 4.0]).double()
    ),
    "certain success": lambda m: m.D.Geometric(m.leaf([1.0])).log_prob(m.T.zeros(1).double()),
    "no failures": lambda m: m.D.NegativeBinomial(0, m.leaf([0.3])).log_prob(
        m.T.arange(2.0).double()
    ),
    "no events": lambda m: m.D.Poisson(m.leaf([0.0])).log_prob(m.T.arange(2.0).double()),
    "impossible class": lambda m: m.D.kl_divergence(
        m.D.Categorical(m.leaf([[0.5, 0.5], [1, 0]])), m.D.Categorical(m.leaf([[1, 0], [0.5, 0.5]]))
    ),
    "heavy tails": lambda m: m.D.StudentT(m.leaf([0.5, 1.5, 3])).variance,
    "corners": lambda m: m.D.Beta(m.leaf([0.5, 0.5, 1, 2]), m.leaf([0.7, 2, 1, 1])).mode,
    "outside": lambda m: m.D.Uniform(m.leaf(0.0), 1, validate_args=False).log_prob(
        m.leaf([-1, 0, 1])
    ),
    "numbers": lambda m: m.D.Normal(0, 2).log_prob(m.T.tensor([1.0]).double()).float(),
}


@pytest.mark.parametrize("edge", EDGES)
def test_values_at_the_edges(edge):
    ours, theirs = (EDGES[edge](Maker(T)) for T in BOTH)
    assert_close(ours, theirs, scale=1)


def test_a_masked_class_leaves_the_gradient_of_a_divergence_finite():
    D, logits = tallow.distributions, tallow.tensor([0.3, -np.inf, 1], requires_grad=True)
    p, q = D.Categorical(logits=logits), D.Categorical(logits=2 * logits)
    (D.kl_divergence(p, q) + p.entropy()).backward()
    assert logits.grad.isfinite().all() and logits.grad[0] != 0


REFUSED = {
    "negative scale": lambda m: m.D.Normal(0, -1),
    "NaN": lambda m: m.D.Normal(m.leaf([np.nan]), 1),
    "a list": lambda m: m.D.Normal([0.0], 1),
    "no broadcast": lambda m: m.D.Normal(m.real(2), m.positive(3)),
    "empty interval": lambda m: m.D.Uniform(1, 1),
    "neither": lambda m: m.D.Bernoulli(),
    "both": lambda m: m.D.Categorical(m.unit(2), m.unit(2)),
    "probability": lambda m: m.D.Bernoulli(1.5),
    "never": lambda m: m.D.Geometric(0.0),
    "fractional count": lambda m: m.D.Binomial(2.5, m.unit(2)),
    "varying count": lambda m: m.D.Multinomial(m.T.tensor([1, 2]), m.unit(2, 3)),
    "negative weight": lambda m: m.D.OneHotCategorical(m.leaf([-1.0, 3])),
    "no classes": lambda m: m.D.Categorical(m.unit()),
    "no shares": lambda m: m.D.Dirichlet(m.unit()),
    "concentration": lambda m: m.D.Beta(0, 1),
    "indefinite": lambda m: m.D.MultivariateNormal(m.real(2), m.leaf([[1.0, 2], [2, 1]])),
    "asymmetric": lambda m: m.D.MultivariateNormal(m.real(2), m.leaf([[2.0, 0], [1, 2]])),
    "not triangular": lambda m: m.D.MultivariateNormal(m.real(2), scale_tril=m.positive(2, 2)),
    "factor": lambda m: m.D.LowRankMultivariateNormal(m.real(3), m.real(2, 1), m.positive(3)),
    "too many dimensions": lambda m: m.D.Independent(m.D.Normal(m.real(2), 1), 2),
    "components": lambda m: m.D.MixtureSameFamily(
        m.D.Categorical(m.unit(3)), m.D.Normal(m.real(2), 1)
    ),
    "not a transform": lambda m: m.D.TransformedDistribution(m.D.Normal(0, 1), [abs]),
    "a number": lambda m: m.D.Normal(0, 1).log_prob(0.5),
    "support": lambda m: m.D.Exponential(1).log_prob(m.leaf(-1.0)),
    "class": lambda m: m.D.Categorical(m.unit(3)).log_prob(m.T.tensor(3)),
    "event": lambda m: m.D.Dirichlet(m.positive(3)).log_prob(m.leaf([0.5, 0.5])),
    "batch": lambda m: m.D.Normal(m.real(3), 1).log_prob(m.real(2)),
    "rsample": lambda m: m.D.Poisson(1).rsample(),
    "entropy": lambda m: m.D.Poisson(1).entropy(),
    "pair": lambda m: m.D.kl_divergence(m.D.Normal(0, 1), m.D.Poisson(1)),
    "cache": lambda m: m.D.ExpTransform(cache_size=2),
    "unregistered": lambda m: m.D.biject_to(m.D.constraints.boolean),
}


@pytest.fixture(autouse=True)
def validating():
    """PyTorch's compiler, which other tests use, switches this off for good."""
    torch.distributions.Distribution.set_default_validate_args(True)


@pytest.mark.parametrize("case", REFUSED)
def test_errors(case):
    with pytest.raises((ValueError, RuntimeError)) as theirs:
        REFUSED[case](Maker(torch))
    with pytest.raises(theirs.type):
        REFUSED[case](Maker(tallow))


def test_a_stack_of_transforms_says_how_many_slices_it_needs():
    with pytest.raises(ValueError, match="has 2 transforms, but got 3 slices along dimension 0"):
        TRANSFORMS["Stack"](Maker(tallow))(tallow.ones(3, 2))


def test_validation_can_be_switched_off():
    D = tallow.distributions
    assert D.Normal(0, -1, validate_args=False).expand([2]).log_prob(tallow.zeros(2)).isnan().all()
    D.Distribution.set_default_validate_args(False)
    try:
        assert D.Normal(0, 1).log_prob(0.0).item() == pytest.approx(-0.9189385)
        with pytest.raises(ValueError, match="the parameter scale"):
            D.Normal(0, -1, validate_args=True)
    finally:
        D.Distribution.set_default_validate_args(True)


@pytest.mark.parametrize("name", TRANSFORMS)
def test_transforms(name):
    def build(m):
        t = TRANSFORMS[name](m)
        return t, m.positive(2, 3, 3)

    checks = {
        "forward": lambda m, pair: pair[0](pair[1]),
        "there and back": lambda m, pair: pair[0].inv(1 * pair[0](pair[1])),
        "Jacobian": lambda m, pair: pair[0].log_abs_det_jacobian(pair[1], pair[0](pair[1])),
        "inverse's": lambda m, pair: pair[0].inv.log_abs_det_jacobian(pair[0](pair[1]), pair[1]),
        "sign": lambda m, pair: m.T.as_tensor(pair[0].sign).double(),
        "codomain": lambda m, pair: pair[0].codomain.check(pair[0](pair[1])),
    }
    assert sum(assert_agree(build, check, what) for what, check in checks.items()) >= 3

    def facts(T):
        t, x = build(Maker(T))
        shapes = [list(t.forward_shape(x.shape)), list(t.inverse_shape(t(x).shape))]
        return shapes, t.bijective, t.domain.event_dim, t.codomain.event_dim, t.inv.inv == t

    assert facts(tallow) == facts(torch)


def test_a_cache_inverts_a_saturated_transform():
    for T in BOTH:
        t, x = T.distributions.TanhTransform().with_cache(), T.tensor([30.0])
        assert t.inv(t(x)) is x and t.inv(t(x).clone()).isinf() and t.inv is t.inv


CONSTRAINTS = [
    name
    for name, value in vars(torch.distributions.constraints).items()
    if isinstance(value, torch.distributions.constraints.Constraint) and name != "dependent"
]


@pytest.mark.parametrize("name", CONSTRAINTS)
def test_constraints(name):
    batches = [
        [[[1, 0], [0, 1]], [[2, 1], [1, 2]], [[1, 2], [2, 1]], [[0.5, 0.5], [0.5, 0.75]]],
        [[[1, 0], [0.6, 0.8]], [[-1, 0], [2, 1]], [[np.nan, 0], [0, 1]], [[1, 0], [1, 1]]],
    ]
    ours, theirs = (getattr(T.distributions.constraints, name) for T in BOTH)
    assert (repr(ours), ours.event_dim) == (repr(theirs), theirs.event_dim)
    for values in map(np.array, batches):
        assert (
            ours.check(tallow.tensor(values)).tolist()
            == theirs.check(torch.tensor(values)).tolist()
        )
    for registry in ("biject_to", "transform_to"):
        if name != "corr_cholesky":
            assert_agree(
                lambda m, registry=registry: getattr(m.D, registry)(getattr(m.D.constraints, name)),
                lambda m, t: t(m.real(2, 3, 3)),
                registry,
            )


def squashed_normal(m):
    class Squashed(m.D.TransformedDistribution):
        def __init__(self, loc, scale):
            super().__init__(m.D.Normal(loc, scale), [m.D.TanhTransform(cache_size=1)])

    return Squashed(m.real(3), m.positive(3))


def rayleigh(m):
    class Rayleigh(m.D.ExponentialFamily):
        arg_constraints = {"scale": m.D.constraints.positive}  # noqa: RUF012
        support = m.D.constraints.positive
        _mean_carrier_measure = 0.25

        def __init__(self, scale):
            (self.scale,) = m.D.utils.broadcast_all(scale)
            super().__init__(self.scale.shape)

        @property
        def _natural_params(self):
            return (-0.5 / self.scale**2,)

        def _log_normalizer(self, theta):
            return -(-2 * theta).log()

    return Rayleigh


def labelled_normal(m):
    class Labelled(m.D.Normal):
        def __init__(self, loc, label):
            self.label = label
            super().__init__(loc, 1.0)

        def expand(self, batch_shape, _instance=None):
            new = self._get_checked_instance(Labelled, _instance)
            new.label = self.label.expand(batch_shape)
            return super().expand(batch_shape, _instance=new)

    return Labelled(m.real(3), m.real(3)).expand((2, 3))


def test_subclasses():
    assert assert_agree(squashed_normal, lambda m, d: d.log_prob(m.unit(3)), "squashed")
    assert assert_agree(labelled_normal, lambda m, d: d.log_prob(d.label), "labelled")
    assert assert_agree(rayleigh, lambda m, cls: cls(m.positive(3)).entropy().detach(), "entropy")
    assert assert_agree(
        rayleigh,
        lambda m, cls: m.D.kl_divergence(cls(m.positive(3)), cls(m.positive(3))).detach(),
        "KL",
    )
    scale = Maker(tallow).positive(3)
    (slope,) = tallow.autograd.grad(rayleigh(Maker(tallow))(scale).entropy().sum(), scale)
    assert_close(slope, 2 / scale)
    for m in map(Maker, BOTH):
        with pytest.raises(NotImplementedError):
            squashed_normal(m).expand((2, 3))
        with pytest.raises(ValueError):
            rayleigh(m)(-1.0)
        with pytest.warns(UserWarning, match="arg_constraints"):
            type("Bare", (m.D.Distribution,), {})()


@pytest.mark.parametrize("T", BOTH)
def test_the_nearest_registered_divergence_is_used(T):
    D = T.distributions
    Child = type("Child", (D.Normal,), {})
    child, parent = Child(0.0, 1.0), D.Normal(1.0, 1.0)
    assert D.kl_divergence(child, parent) == 0.5
    D.register_kl(Child, D.Normal)(lambda p, q: "first")
    D.register_kl(D.Normal, Child)(lambda p, q: "second")
    assert [D.kl_divergence(child, parent), D.kl_divergence(parent, child)] == ["first", "second"]
    with pytest.warns(RuntimeWarning, match=r"register_kl\(Child, Child\)"):
        assert D.kl_divergence(child, child) == "first"
    D.register_kl(Child, Child)(lambda p, q: "both")
    with warnings.catch_warnings(action="error"):
        assert D.kl_divergence(child, child) == "both"
