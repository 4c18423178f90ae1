"""Probability distributions: sampling, densities and divergences, with gradients."""

from typing import TYPE_CHECKING

from tallow import _lazy
from tallow.distributions import _divergences as _divergences
from tallow.distributions import constraint_registry as constraint_registry
from tallow.distributions import constraints as constraints
from tallow.distributions import kl as kl
from tallow.distributions import transforms as transforms
from tallow.distributions import utils as utils
from tallow.distributions._bounded import Beta as Beta
from tallow.distributions._bounded import ContinuousBernoulli as ContinuousBernoulli
from tallow.distributions._bounded import Dirichlet as Dirichlet
from tallow.distributions._bounded import Kumaraswamy as Kumaraswamy
from tallow.distributions._bounded import Uniform as Uniform
from tallow.distributions._bounded import VonMises as VonMises
from tallow.distributions._categorical import Categorical as Categorical
from tallow.distributions._categorical import Multinomial as Multinomial
from tallow.distributions._categorical import OneHotCategorical as OneHotCategorical
from tallow.distributions._categorical import (
    OneHotCategoricalStraightThrough as OneHotCategoricalStraightThrough,
)
from tallow.distributions._combined import Independent as Independent
from tallow.distributions._combined import MixtureSameFamily as MixtureSameFamily
from tallow.distributions._discrete import Bernoulli as Bernoulli
from tallow.distributions._discrete import Binomial as Binomial
from tallow.distributions._discrete import Geometric as Geometric
from tallow.distributions._discrete import NegativeBinomial as NegativeBinomial
from tallow.distributions._discrete import Poisson as Poisson
from tallow.distributions._location_scale import Cauchy as Cauchy
from tallow.distributions._location_scale import Gumbel as Gumbel
from tallow.distributions._location_scale import HalfCauchy as HalfCauchy
from tallow.distributions._location_scale import HalfNormal as HalfNormal
from tallow.distributions._location_scale import Laplace as Laplace
from tallow.distributions._location_scale import Normal as Normal
from tallow.distributions._location_scale import StudentT as StudentT
from tallow.distributions._multivariate import (
    LowRankMultivariateNormal as LowRankMultivariateNormal,
)
from tallow.distributions._multivariate import MultivariateNormal as MultivariateNormal
from tallow.distributions._positive import Chi2 as Chi2
from tallow.distributions._positive import Exponential as Exponential
from tallow.distributions._positive import FisherSnedecor as FisherSnedecor
from tallow.distributions._positive import Gamma as Gamma
from tallow.distributions._positive import Pareto as Pareto
from tallow.distributions._positive import Weibull as Weibull
from tallow.distributions._relaxed import ExpRelaxedCategorical as ExpRelaxedCategorical
from tallow.distributions._relaxed import LogitRelaxedBernoulli as LogitRelaxedBernoulli
from tallow.distributions._relaxed import RelaxedBernoulli as RelaxedBernoulli
from tallow.distributions._relaxed import RelaxedOneHotCategorical as RelaxedOneHotCategorical
from tallow.distributions._transformed import InverseGamma as InverseGamma
from tallow.distributions._transformed import LogisticNormal as LogisticNormal
from tallow.distributions._transformed import LogNormal as LogNormal
from tallow.distributions._transformed import TransformedDistribution as TransformedDistribution
from tallow.distributions.constraint_registry import biject_to as biject_to
from tallow.distributions.constraint_registry import transform_to as transform_to
from tallow.distributions.distribution import Distribution as Distribution
from tallow.distributions.distribution import ExponentialFamily as ExponentialFamily
from tallow.distributions.kl import kl_divergence as kl_divergence
from tallow.distributions.kl import register_kl as register_kl
from tallow.distributions.transforms import *

if not TYPE_CHECKING:
    __getattr__, __dir__ = _lazy.loader(__name__)
