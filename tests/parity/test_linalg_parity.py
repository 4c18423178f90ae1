"""What PyTorch's samples leave out of linear algebra: higher orders, large sizes and failures."""

import numpy as np
import pytest
import torch
from derivatives import assert_agree, normal

import tallow

SHAPES = [(4, 4), (2, 5, 3), (2, 3, 5)]
DTYPES = [np.float64, np.complex128]


def definite(T, A):
    return A @ A.mH + T.eye(A.shape[-2])


def svd_invariants(T, A, full_matrices):
    U, S, Vh = T.linalg.svd(A, full_matrices)
    U, Vh = U[..., : S.shape[-1]], Vh[..., : S.shape[-1], :]
    return S, (U * S.sqrt().unsqueeze(-2)) @ Vh, U.abs(), Vh.abs()


def eigh_invariants(T, A, triangle):
    values, vectors = T.linalg.eigh(A @ A.mH + A[..., :1] * A[..., :1].mH, triangle)
    return values, (vectors * values.sin().unsqueeze(-2)) @ vectors.mH


def eig_invariants(T, A):
    values, vectors = T.linalg.eig(A[..., :3, :3])
    return values.exp().sum(-1), (vectors * values.sin().unsqueeze(-2)) @ vectors.mH


def lu_solutions(T, A):
    factors, B = T.linalg.lu_factor(definite(T, A).flip(-1)), A[..., :2]
    return [
        T.linalg.lu_solve(*factors, B if left else B.mT, left=left, adjoint=adjoint)
        for left in (True, False)
        for adjoint in (True, False)
    ]


def triangular_solutions(T, A):
    square, B = definite(T, A) + A[..., :1], A[..., :2]
    return [
        T.linalg.solve_triangular(
            square, B if left else B.mT, upper=upper, left=left, unitriangular=unit
        )
        for upper, left, unit in [(True, True, False), (False, False, False), (False, True, True)]
    ]


FUNCTIONS = {
    "svd": lambda T, A: svd_invariants(T, A, False),
    "full svd": lambda T, A: svd_invariants(T, A, True),
    "old svd": lambda T, A: [factor.abs() for factor in A.svd()],
    "eigh": lambda T, A: eigh_invariants(T, A if A.shape[-2] < 5 else A.mT, "L"),
    "upper eigh": lambda T, A: eigh_invariants(T, A if A.shape[-2] < 5 else A.mT, "U"),
    "eig": eig_invariants,
    "eigvalsh": lambda T, A: T.linalg.eigvalsh(definite(T, A)),
    "cholesky": lambda T, A: [T.linalg.cholesky(definite(T, A), upper=u) for u in (False, True)],
    "cholesky_solve": lambda T, A: T.cholesky_solve(A, T.linalg.cholesky(definite(T, A))),
    "cholesky_inverse": lambda T, A: T.linalg.cholesky(definite(T, A)).cholesky_inverse(),
    "lu": lambda T, A: T.linalg.lu(A),
    "lu_solve": lu_solutions,
    "solve_triangular": triangular_solutions,
    "solve_ex": lambda T, A: (
        *T.linalg.solve_ex(definite(T, A), A),
        *T.linalg.inv_ex(definite(T, A)),
    ),
    "pinv": lambda T, A: T.linalg.pinv(A),
    "pinv of low rank": lambda T, A: T.linalg.pinv(A[..., :2] @ A[..., :2, :], rtol=1e-9),
    "cond": lambda T, A: [T.linalg.cond(definite(T, A[..., :3, :]), p) for p in (None, -2)],
    "matrix_exp": lambda T, A: T.matrix_exp(A[..., :3, :3]),
    "matrix_power": lambda T, A: [A[..., :3, :3].matrix_power(n) for n in (0, 3, -2)],
}


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_values_and_two_orders_of_gradient(name, shape, dtype):
    assert_agree(FUNCTIONS[name], normal(*shape, dtype=dtype))


@pytest.mark.parametrize("name", ["svd", "eigh", "cholesky", "lu", "pinv"])
def test_float32(name):
    assert_agree(FUNCTIONS[name], normal(2, 3, 5, dtype=np.float32), orders=1)


@pytest.mark.parametrize("shape", [(150, 150), (2, 70, 140), (140, 70)])
def test_matrices_of_several_blocks(shape):
    assert_agree(FUNCTIONS["lu"], normal(*shape), orders=1)
    assert_agree(FUNCTIONS["cholesky_solve"], normal(*shape), orders=1)


def test_a_batch_of_exponentials_with_unlike_norms():
    scales = np.array([0, 1e-6, 1, 40]).reshape(4, 1, 1)
    A = normal(4, 3, 3) * scales
    assert_agree(lambda T, A: T.matrix_exp(A - A.mT), A)


def test_the_ex_forms_report_each_failure_and_solve_the_rest():
    A = np.stack([np.eye(3) + 1, np.diag([1.0, 0, 2]), np.ones((3, 3)), np.diag([1.0, 2, 0])])

    def reports(T, A):
        found = T.linalg.cholesky_ex(A), T.linalg.inv_ex(A), T.linalg.solve_ex(A, A[..., 0])
        regular = [result[0] for result, _ in found]
        return (
            *regular,
            *(info for _, info in found),
            *T.linalg.lu_factor_ex(A),
            T.linalg.cond(A, 1),
        )

    assert_agree(reports, A, orders=0)
    assert not tallow.linalg.inv_ex(tallow.tensor(A)).inverse[1].isfinite().all()
    assert_agree(lambda T, A: T.linalg.cholesky_ex(A).info, np.diag([1, np.nan]), orders=0)


def test_a_zero_on_a_triangular_diagonal_gives_no_error():
    A = np.array([[2.0, 0], [1, 0]])
    assert_agree(lambda T, A: T.linalg.solve_triangular(A, A + 1, upper=False), A, orders=0)


def test_repeated_values_have_a_finite_gradient():
    assert_agree(lambda T, A: T.linalg.eigvalsh(A).sum() + T.svd(A).S.sum(), np.eye(3), orders=1)


def test_the_rank_follows_its_tolerances():
    def ranks(T, A):
        options = {}, {"atol": 0.05}, {"rtol": 0.2}, {"tol": T.tensor(1e-6)}, {"hermitian": True}
        return [T.linalg.matrix_rank(A, **each) for each in options]

    assert_agree(ranks, np.diag([2, -0.1, 1e-3, 1e-20]), orders=0)


@pytest.mark.parametrize("shape", [(30, 8), (2, 8, 30)])
def test_a_low_rank_matrix_is_found_from_a_random_subspace(shape):
    def product(T, A):
        A = A[..., :3] @ A[..., :3, :]
        found = T.svd_lowrank(A, q=3), T.pca_lowrank(A, q=3)
        return [(U * S.unsqueeze(-2)) @ V.mT for U, S, V in found]

    assert_agree(product, normal(*shape), orders=1)


def test_autocast_computes_in_float32():
    def factors(T, A):
        with T.autocast("cpu"):
            return T.linalg.cholesky(definite(T, A).bfloat16()), T.linalg.svd(A @ A.mT).S

    assert_agree(factors, np.round(normal(3, 3, dtype=np.float32) * 2), orders=0)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda T: T.linalg.cholesky(T.ones(2, 3, 3)), "matrix 0 of the batch .* order 2"),
        (lambda T: T.linalg.cholesky_ex(-T.eye(2), check_errors=True), "not positive-definite"),
        (lambda T: T.linalg.cholesky(T.ones(2, 3)), "square"),
        (lambda T: T.linalg.svd(T.ones(3)), "needs a matrix"),
        (lambda T: T.linalg.svd(T.ones(2, 2).long()), "int64"),
        (lambda T: T.linalg.svd(T.ones(2, 2).half()), "float16"),
        (lambda T: T.linalg.svd(T.full((2, 2), T.nan)), "non-finite"),
        (lambda T: T.linalg.eigh(T.eye(2), "X"), "UPLO"),
        (lambda T: T.linalg.lu_factor(T.ones(2, 2)), "singular"),
        (lambda T: T.linalg.lu(T.eye(2), pivot=False), "pivot=False"),
        (lambda T: T.linalg.inv_ex(T.ones(2, 2), check_errors=True), "singular"),
        (lambda T: T.linalg.lu_solve(T.eye(2), T.tensor([1, 2]), T.eye(2)), "int32"),
        (lambda T: T.linalg.lu_solve(T.eye(2), T.tensor([1, 3]).int(), T.eye(2)), "from 1 to 2"),
        (lambda T: T.linalg.solve_triangular(T.eye(2), T.eye(3), upper=True), "as many rows"),
        (lambda T: T.cholesky_solve(T.eye(2).double(), T.eye(2)), "one dtype"),
        (lambda T: T.cholesky_inverse(T.zeros(2, 2)), "singular"),
        (lambda T: T.linalg.cond(T.eye(2), 3), "no order"),
    ],
)
def test_bad_input_is_refused_as_in_pytorch(call, words):
    with pytest.raises(RuntimeError):
        call(torch)
    with pytest.raises(RuntimeError, match=words):
        call(tallow)
