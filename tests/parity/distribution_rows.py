"""A member of each family of distributions, and each transform, on either framework."""

import numpy as np


class Maker:
    """Makes float64 leaves. Two makers that are asked alike give equal values."""

    def __init__(self, T, requires_grad=True):
        self.T, self.D, self.requires_grad = T, T.distributions, requires_grad
        self.rng, self.leaves = np.random.default_rng(0), []

    def leaf(self, values):
        self.leaves.append(self.T.tensor(np.array(values, "f8"), requires_grad=self.requires_grad))
        return self.leaves[-1]

    def between(self, low, high, *shape):
        return self.leaf(self.rng.uniform(low, high, shape))

    def real(self, *shape):
        return self.between(-1.5, 1.5, *shape)

    def positive(self, *shape):
        return self.between(0.4, 3, *shape)

    def unit(self, *shape):
        return self.between(0.1, 0.9, *shape)

    def covariance(self, *batch):
        factor = self.real(*batch, 3, 3)
        return factor @ factor.mT + self.T.eye(3).double()


def of(name, *kinds, **named):
    """The parameters broadcast to a batch of [2, 3]. A kind is a Maker's method, or a value."""

    def build(m):
        shapes = iter([(2, 3), (3,), (2, 1)])

        def make(kind):
            return getattr(m, kind)(*next(shapes)) if isinstance(kind, str) else kind

        return getattr(m.D, name)(*map(make, kinds), **{k: make(v) for k, v in named.items()})

    return build


FAMILIES = {}
for name in ("Normal", "LogNormal", "Laplace", "Cauchy", "Gumbel", "VonMises", "LogisticNormal"):
    FAMILIES[name] = of(name, "real", "positive")
for name in ("Exponential", "Chi2", "HalfNormal", "HalfCauchy", "Poisson", "Dirichlet"):
    FAMILIES[name] = of(name, "positive")
for name in ("Gamma", "Beta", "Weibull", "Kumaraswamy"):
    FAMILIES[name] = of(name, "positive", "positive")
for name, count in [
    ("Bernoulli", ()),
    ("ContinuousBernoulli", ()),
    ("Geometric", ()),
    ("Binomial", (7,)),
    ("NegativeBinomial", ("positive",)),
    ("Categorical", ()),
    ("OneHotCategorical", ()),
    ("Multinomial", (6,)),
]:
    FAMILIES[name] = of(name, *count, probs="unit")
    FAMILIES[f"{name} by logits"] = of(name, *count, logits="real")

FAMILIES |= {
    "Uniform": lambda m: m.D.Uniform(m.between(-2, -1, 2, 3), m.positive(3)),
    "Uniform within the unit": lambda m: m.D.Uniform(
        m.between(0.1, 0.2, 2, 3), m.between(0.5, 0.9, 3)
    ),
    "Uniform far out": lambda m: m.D.Uniform(m.between(4, 5, 2, 3), m.between(6, 7, 3)),
    "StudentT": lambda m: m.D.StudentT(m.between(9, 12, 2, 3), m.real(3), m.positive(2, 1)),
    "Pareto": lambda m: m.D.Pareto(m.positive(2, 3), m.between(9, 12, 3)),
    "InverseGamma": lambda m: m.D.InverseGamma(m.between(9, 12, 2, 3), m.positive(3)),
    "FisherSnedecor": lambda m: m.D.FisherSnedecor(m.between(3, 6, 2, 3), m.between(20, 30, 3)),
    "StraightThrough": of("OneHotCategoricalStraightThrough", "unit"),
    "RelaxedBernoulli": lambda m: m.D.RelaxedBernoulli(m.between(1, 2), logits=m.real(2, 3)),
    "RelaxedOneHot": lambda m: m.D.RelaxedOneHotCategorical(m.between(1, 2), m.unit(2, 3)),
    "covariance": lambda m: m.D.MultivariateNormal(m.real(2, 3), m.covariance()),
    "covariances": lambda m: m.D.MultivariateNormal(m.real(4, 1, 3), m.covariance(2)),
    "precision": lambda m: m.D.MultivariateNormal(m.real(3), precision_matrix=m.covariance(2)),
    "scale_tril": lambda m: m.D.MultivariateNormal(
        m.real(3), scale_tril=m.positive(2, 3, 3).tril()
    ),
    "low rank": lambda m: m.D.LowRankMultivariateNormal(m.real(2, 3), m.real(3, 2), m.positive(3)),
    "low ranks": lambda m: m.D.LowRankMultivariateNormal(
        m.real(3), m.real(2, 3, 1), m.positive(2, 3)
    ),
    "Independent": lambda m: m.D.Independent(FAMILIES["Normal"](m), 1),
    "Independent trials": lambda m: m.D.Independent(FAMILIES["Bernoulli"](m), 2),
    "mixture": lambda m: m.D.MixtureSameFamily(
        m.D.Categorical(m.unit(2, 3)), FAMILIES["Normal"](m)
    ),
    "mixture of vectors": lambda m: m.D.MixtureSameFamily(
        m.D.Categorical(logits=m.real(4, 2)), FAMILIES["covariances"](m)
    ),
    "falling": lambda m: m.D.TransformedDistribution(
        m.D.Normal(m.real(3), 0.5), [m.D.TanhTransform(), m.D.AffineTransform(m.real(2, 1), -2.0)]
    ),
    "joined events": lambda m: m.D.TransformedDistribution(
        FAMILIES["Laplace"](m),
        [m.D.AffineTransform(1, m.positive(3), event_dim=1), m.D.ReshapeTransform((3,), (1, 3))],
    ),
}

TRANSFORMS = {
    name: lambda m, name=name: getattr(m.D, f"{name}Transform")()
    for name in (
        "Abs",
        "Exp",
        "Sigmoid",
        "Softplus",
        "Tanh",
        "Softmax",
        "StickBreaking",
        "LowerCholesky",
        "PositiveDefinite",
    )
}
TRANSFORMS |= {
    "Power": lambda m: m.D.PowerTransform(m.real(3)),
    "Affine": lambda m: m.D.AffineTransform(m.real(3), m.real(3, 3), event_dim=1),
    "Affine by numbers": lambda m: m.D.AffineTransform(1, -2.5),
    "Reshape": lambda m: m.D.ReshapeTransform((3, 3), (9,)),
    "Cumulative": lambda m: m.D.CumulativeDistributionTransform(m.D.Normal(m.real(3), 2)),
    "Independent": lambda m: m.D.IndependentTransform(m.D.ExpTransform(), 2),
    "Compose": lambda m: m.D.ComposeTransform(
        [m.D.ExpTransform().inv, m.D.StickBreakingTransform(), m.D.AffineTransform(m.real(4), 2)]
    ),
    "Cat": lambda m: m.D.CatTransform([m.D.ExpTransform(), m.D.TanhTransform()], -1, [2, 1]),
    "Stack": lambda m: m.D.StackTransform([m.D.ExpTransform(), m.D.TanhTransform()], 0),
}
