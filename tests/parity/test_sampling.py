"""Samples are held to the distributions of PyTorch's, with fixed seeds."""

import numpy as np
import pytest
import torch
from distribution_rows import FAMILIES, Maker

import tallow
from arrays import assert_close

COUNT = 4000
D = tallow.distributions


def largest_gap(ours, theirs):
    """The Kolmogorov-Smirnov statistic. By chance alone it passes 2.5 once in 100,000 times."""
    ours, theirs = np.sort(ours), np.sort(theirs)
    points = np.concatenate([ours, theirs])
    below = [np.searchsorted(each, points, "right") / len(each) for each in (ours, theirs)]
    return abs(below[0] - below[1]).max() * (len(ours) / 2) ** 0.5


def samples_of(build, count=COUNT):
    for T in (tallow, torch):
        T.manual_seed(0)
        yield np.asarray(build(T).sample((count,)).double().numpy()).reshape(count, -1)


@pytest.mark.parametrize("family", FAMILIES)
def test_samples_have_the_distribution_of_pytorchs(family):
    ours, theirs = samples_of(lambda T: FAMILIES[family](Maker(T)))
    # Each element, and then sums, which show how elements depend on each other.
    mixes = np.hstack(
        [np.eye(ours.shape[1]), np.random.default_rng(0).integers(-2, 3, (ours.shape[1], 4))]
    )
    for mix in mixes.T:
        assert largest_gap((ours @ mix).round(9), (theirs @ mix).round(9)) < 2.5


@pytest.mark.parametrize("family", FAMILIES)
def test_a_seed_repeats_its_samples_and_they_lie_in_the_support(family):
    d, draws = FAMILIES[family](Maker(tallow)), []
    for seed in (1, 1, 2):
        tallow.manual_seed(seed)
        draws.append(d.sample((50,)))
    assert draws[0].equal(draws[1]) and not draws[0].equal(draws[2])
    assert not draws[0].requires_grad and d.log_prob(draws[0]).isfinite().all()


EXTREMES = [
    *(("Gamma", shape, 1.0) for shape in (0.02, 0.999, 1.0, 1e6)),
    *(("Beta", *pair) for pair in [(0.2, 0.2), (0.05, 3.0), (500.0, 2.0)]),
    *(("Poisson", rate) for rate in (0.01, 127.0, 129.0, 1e3, 1e9)),
    *(
        ("Binomial", *pair)
        for pair in [(16, 0.3), (17, 0.9), (256, 0.5), (700, 0.8), (1000, 0.001), (10**9, 0.5)]
    ),
    *(("VonMises", 3.0, concentration) for concentration in (1e-4, 1e4)),
]


@pytest.mark.parametrize("case", EXTREMES, ids=str)
def test_each_regime_of_a_sampler(case):
    def build(T):
        return getattr(T.distributions, case[0])(*(T.tensor(x, dtype=T.float64) for x in case[1:]))

    ours, theirs = samples_of(build, 50_000)
    assert largest_gap(ours[:, 0], theirs[:, 0]) < 2.5


@pytest.mark.parametrize("dtype", [tallow.float32, tallow.float64, tallow.bfloat16])
def test_tiny_concentrations_choose_a_corner_and_have_a_finite_density(dtype):
    tallow.manual_seed(0)
    a = tallow.tensor([1e-5, 3e-5], dtype=dtype, requires_grad=True)
    shares = D.Dirichlet(a).rsample((COUNT,))
    assert (shares[:, 0] > 0.99).float().mean().item() == pytest.approx(0.25, abs=0.03)
    assert (shares.amax(1) > 0.99).float().mean() > 0.99
    assert D.Dirichlet(a).log_prob(shares).isfinite().all()
    assert tallow.autograd.grad(shares[:, 0].sum(), a)[0].isfinite().all()
    assert D.Gamma(a, 1e3).log_prob(D.Gamma(a, 1e3).sample((99,))).isfinite().all()


def test_a_uniform_sample_never_rounds_to_the_upper_bound():
    d = D.Uniform(tallow.tensor(1000.0), 1000.001)
    assert d.log_prob(d.sample((999,))).isfinite().all()


REPARAMETERISED = [name for name in FAMILIES if FAMILIES[name](Maker(torch)).has_rsample]


@pytest.mark.parametrize("family", REPARAMETERISED)
def test_the_gradients_of_samples_have_the_mean_of_pytorchs(family):
    def estimates(T):
        T.manual_seed(0)
        maker = Maker(T)
        d = FAMILIES[family](maker)
        for _ in range(20):
            values = d.rsample((400,)).atan()
            total = ((values + values**2 / 2) * T.arange(1, 1 + values.shape[-1])).sum() / 400
            grads = T.autograd.grad(total, maker.leaves, retain_graph=True)
            yield np.concatenate([g.numpy().ravel() for g in grads])

    ours, theirs = (np.array(list(estimates(T))) for T in (tallow, torch))
    error = np.sqrt((ours.var(0, ddof=1) + theirs.var(0, ddof=1)) / 20)
    assert (abs(ours.mean(0) - theirs.mean(0)) <= 5 * error + 1e-12).all()
    assert (abs(theirs.mean(0)) > 10 * error).any()


def test_a_gamma_sample_keeps_its_quantile_to_second_order():
    tallow.manual_seed(0)
    a = tallow.tensor([0.05, 0.7, 1, 3, 40, 99.9, 101, 1e5], dtype=tallow.float64).repeat(20)
    x = D.Gamma(a.requires_grad_(), 1).rsample()
    (first,) = tallow.autograd.grad(x.sum(), a, create_graph=True)
    (second,) = tallow.autograd.grad(first.sum(), a)
    a, x, first, second = (torch.tensor(t.detach().numpy()) for t in (a, x, first, second))
    # PyTorch's gradient is a fit that is good to three digits.
    assert_close(first / torch._standard_gamma_grad(a, x), np.ones(len(a)), tolerance=2e-3)
    step = 1e-4 * a / (1 + (x.log() - a.log()).abs())
    moved = torch.igamma(a + step, x + step * first + step**2 / 2 * second)
    assert (moved - torch.igamma(a, x)).abs().max() < 1e-9


def test_samples_depend_on_neither_strides_nor_threads():
    rates, threads, draws = 100 * tallow.rand(70, 90), tallow.get_num_threads(), []
    for count, layout in [(1, rates), (3, rates.T.contiguous().T)]:
        tallow.set_num_threads(count)
        source = tallow.Generator().manual_seed(4)
        draws.append(tallow.poisson(layout, source) + tallow._standard_gamma(layout, source))
    tallow.set_num_threads(threads)
    assert draws[0].equal(draws[1])
