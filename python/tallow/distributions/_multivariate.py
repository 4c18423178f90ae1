"""Normal distributions of vectors."""

import math

import tallow
from tallow import Tensor
from tallow.distributions import constraints
from tallow.distributions._location_scale import LOG_ROOT_TAU
from tallow.distributions.distribution import Distribution, Shape
from tallow.distributions.utils import _exactly_one, _size, _standard_normal, lazy_property


def _solve_lower(lower: Tensor, columns: Tensor) -> Tensor:
    return tallow.linalg.solve_triangular(lower, columns, upper=False)


def _inverse_lower(lower: Tensor) -> Tensor:
    return _solve_lower(lower, tallow.eye(lower.shape[-1], dtype=lower.dtype, device=lower.device))


def _half_log_det(lower: Tensor) -> Tensor:
    return lower.diagonal(0, -2, -1).log().sum(-1)


def _times(matrices: Tensor, vectors: Tensor) -> Tensor:
    return (vectors.unsqueeze(-2) @ matrices.mT).squeeze(-2)


class Gaussian(Distribution):
    """A subclass keeps its factors of the covariance unbroadcast, so a batch can share one."""

    support = constraints.real_vector
    has_rsample = True
    loc: Tensor

    def _set_loc(self, loc: Tensor, *batches: Shape) -> None:
        if loc.dim() < 1:
            raise ValueError(f"{type(self).__name__}: loc needs at least one dimension")
        batch = tallow.broadcast_shapes(loc.shape[:-1], *batches)
        self.loc = loc.expand(_size(batch, loc.shape[-1:]))

    def _per_member(self, matrices: Tensor) -> Tensor:
        return matrices.expand(_size(self.loc.shape[:-1], matrices.shape[-2:]))

    def _noise(self, shape: Shape) -> Tensor:
        return _standard_normal(shape, self.loc.dtype, self.loc.device)

    def _half_log_det(self) -> Tensor:
        raise NotImplementedError

    def _squared_lengths(self, columns: Tensor) -> Tensor:
        """x^T covariance^-1 x, for each column x of a batch of matrices."""
        raise NotImplementedError

    def _precision_diagonal(self) -> Tensor:
        raise NotImplementedError

    def _squared_distances(self, points: Tensor) -> Tensor:
        """From the mean. The points of each member become the columns of one matrix."""
        offsets = points - self.loc
        leading, own = offsets.shape[: -self.loc.dim()], offsets.shape[-self.loc.dim() :]
        if self._is_shared():
            leading, own = offsets.shape[:-1], offsets.shape[-1:]
        columns = offsets.reshape(_size([math.prod(leading)], own)).movedim(0, -1)
        return self._squared_lengths(columns).movedim(-1, 0).reshape(offsets.shape[:-1])

    def _is_shared(self) -> bool:
        """Whether the whole batch has one covariance."""
        raise NotImplementedError

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    def log_prob(self, value: Tensor) -> Tensor:
        peak = -self._half_log_det() - self.event_shape[0] * LOG_ROOT_TAU
        return peak - self._squared_distances(self._checked(value)) / 2

    def entropy(self) -> Tensor:
        nats = self._half_log_det() + self.event_shape[0] * (LOG_ROOT_TAU + 0.5)
        return nats.expand(self.batch_shape)


class MultivariateNormal(Gaussian):
    """Given by its covariance, the inverse of that, or its lower Cholesky factor `scale_tril`."""

    arg_constraints = {
        "loc": constraints.real_vector,
        "covariance_matrix": constraints.positive_definite,
        "precision_matrix": constraints.positive_definite,
        "scale_tril": constraints.lower_cholesky,
    }

    def __init__(
        self,
        loc: Tensor,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        name, matrix = _exactly_one(
            covariance_matrix=covariance_matrix,
            precision_matrix=precision_matrix,
            scale_tril=scale_tril,
        )
        self._set_loc(loc, matrix.shape[:-2])
        if matrix.shape[-2:] != (loc.shape[-1],) * 2:
            raise ValueError(
                f"MultivariateNormal: {name} is {list(matrix.shape)}, but loc {list(loc.shape)} "
                f"needs matrices of {loc.shape[-1]} by {loc.shape[-1]}"
            )
        setattr(self, name, matrix)  # validated once, and not for each member that shares it
        super().__init__(self.loc.shape[:-1], loc.shape[-1:], validate_args)
        setattr(self, name, self._per_member(matrix))
        if name == "covariance_matrix":
            matrix = tallow.linalg.cholesky(matrix)
        elif name == "precision_matrix":
            # With its rows and columns reversed, Cholesky's factor is an upper one.
            matrix = _inverse_lower(tallow.linalg.cholesky(matrix.flip(-2, -1)).flip(-2, -1).mT)
        self._unbroadcasted_scale_tril: Tensor = matrix

    def _is_shared(self) -> bool:
        return self._unbroadcasted_scale_tril.dim() == 2

    def _half_log_det(self) -> Tensor:
        return _half_log_det(self._unbroadcasted_scale_tril)

    def _squared_lengths(self, columns: Tensor) -> Tensor:
        return _solve_lower(self._unbroadcasted_scale_tril, columns).square().sum(-2)

    def _precision_diagonal(self) -> Tensor:
        return _inverse_lower(self._unbroadcasted_scale_tril).square().sum(-2)

    @lazy_property
    def scale_tril(self) -> Tensor:
        return self._per_member(self._unbroadcasted_scale_tril)

    @lazy_property
    def covariance_matrix(self) -> Tensor:
        return self._per_member(self._unbroadcasted_scale_tril @ self._unbroadcasted_scale_tril.mT)

    @lazy_property
    def precision_matrix(self) -> Tensor:
        inverse = _inverse_lower(self._unbroadcasted_scale_tril)
        return self._per_member(inverse.mT @ inverse)

    @property
    def variance(self) -> Tensor:
        return self._unbroadcasted_scale_tril.square().sum(-1).expand_as(self.loc)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        noise = self._noise(self._extended_shape(sample_shape))
        return self.loc + _times(self._unbroadcasted_scale_tril, noise)


class LowRankMultivariateNormal(Gaussian):
    """With the covariance W W^T + D, for the tall matrix `cov_factor` and the diagonal `cov_diag`.

    Only the small matrix I + W^T D^-1 W is factorised, as in Woodbury's identity.
    """

    arg_constraints = {
        "loc": constraints.real_vector,
        "cov_factor": constraints.independent(constraints.real, 2),
        "cov_diag": constraints.independent(constraints.positive, 1),
    }

    def __init__(
        self, loc: Tensor, cov_factor: Tensor, cov_diag: Tensor, validate_args: bool | None = None
    ) -> None:
        shapes = f"loc {list(loc.shape)}, cov_factor {list(cov_factor.shape)} and cov_diag"
        complaint = f"LowRankMultivariateNormal: {shapes} {list(cov_diag.shape)} do not fit"
        if not loc.shape[-1:] == cov_factor.shape[-2:-1] == cov_diag.shape[-1:]:
            raise ValueError(f"{complaint} [..., n], [..., n, rank] and [..., n]")
        try:
            self._set_loc(loc, cov_factor.shape[:-2], cov_diag.shape[:-1])
        except RuntimeError as error:
            raise ValueError(f"{complaint} one batch") from error
        self.cov_factor, self.cov_diag = self._per_member(cov_factor), cov_diag.expand_as(self.loc)
        super().__init__(self.loc.shape[:-1], loc.shape[-1:], validate_args)
        self._unbroadcasted_cov_factor, self._unbroadcasted_cov_diag = cov_factor, cov_diag
        identity = tallow.eye(cov_factor.shape[-1], dtype=loc.dtype, device=loc.device)
        capacitance = identity + self._weighted() @ cov_factor
        self._capacitance_tril: Tensor = tallow.linalg.cholesky(capacitance)

    def _is_shared(self) -> bool:
        return self._capacitance_tril.dim() == 2

    def _weighted(self) -> Tensor:
        """W^T D^-1."""
        return self._unbroadcasted_cov_factor.mT / self._unbroadcasted_cov_diag.unsqueeze(-2)

    def _correction(self) -> Tensor:
        """The A for which the precision is D^-1 - A^T A."""
        return _solve_lower(self._capacitance_tril, self._weighted())

    def _half_log_det(self) -> Tensor:
        diagonal = self._unbroadcasted_cov_diag.log().sum(-1) / 2
        return diagonal + _half_log_det(self._capacitance_tril)

    def _squared_lengths(self, columns: Tensor) -> Tensor:
        plain = (columns.square() / self._unbroadcasted_cov_diag.unsqueeze(-1)).sum(-2)
        return plain - (self._correction() @ columns).square().sum(-2)

    def _precision_diagonal(self) -> Tensor:
        return 1 / self._unbroadcasted_cov_diag - self._correction().square().sum(-2)

    def _covariance(self) -> Tensor:
        factor = self._unbroadcasted_cov_factor
        return factor @ factor.mT + self._unbroadcasted_cov_diag.diag_embed()

    @lazy_property
    def scale_tril(self) -> Tensor:
        return self._per_member(tallow.linalg.cholesky(self._covariance()))

    @lazy_property
    def covariance_matrix(self) -> Tensor:
        return self._per_member(self._covariance())

    @lazy_property
    def precision_matrix(self) -> Tensor:
        correction, diagonal = self._correction(), 1 / self._unbroadcasted_cov_diag
        return self._per_member(diagonal.diag_embed() - correction.mT @ correction)

    @property
    def variance(self) -> Tensor:
        return self.cov_diag + self._unbroadcasted_cov_factor.square().sum(-1)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        shape, factor = self._extended_shape(sample_shape), self._unbroadcasted_cov_factor
        shared = _times(factor, self._noise(_size(shape[:-1], factor.shape[-1:])))
        return self.loc + shared + self._unbroadcasted_cov_diag.sqrt() * self._noise(shape)
