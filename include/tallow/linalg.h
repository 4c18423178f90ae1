/* Products of vectors, matrices and tensors, and linear algebra. Factors have one dtype. */
#ifndef TALLOW_LINALG_H
#define TALLOW_LINALG_H

#include <tallow/types.h>

/** The matrix product. Leading dimensions broadcast. A vector counts as a row on the left, a column
 * on the right.
 *
 * @python matmul|linalg.matmul|Tensor.matmul|Tensor.__matmul__(input, other, *, out=None)
 * @python Tensor.__rmatmul__(other, input)
 */
TL_API tl_tensor *tl_matmul(tl_tensor *input, tl_tensor *other);

/** The product of two matrices.
 *
 * @python mm|Tensor.mm(input, mat2, *, out=None)
 */
TL_API tl_tensor *tl_mm(tl_tensor *input, tl_tensor *mat2);

/** The products of two equal batches of matrices.
 *
 * @python bmm|Tensor.bmm(input, mat2, *, out=None)
 */
TL_API tl_tensor *tl_bmm(tl_tensor *input, tl_tensor *mat2);

/** The product of a matrix and a vector.
 *
 * @python mv|Tensor.mv(input, vec, *, out=None)
 */
TL_API tl_tensor *tl_mv(tl_tensor *input, tl_tensor *vec);

/** The inner product of two vectors.
 *
 * @python dot|Tensor.dot(input, tensor, *, out=None)
 */
TL_API tl_tensor *tl_dot(tl_tensor *input, tl_tensor *tensor);

/** The matrix of products of the elements of two vectors.
 *
 * @python outer|Tensor.outer|ger|Tensor.ger(input, vec2, *, out=None)
 */
TL_API tl_tensor *tl_outer(tl_tensor *input, tl_tensor *vec2);

/** Sums products over the last dimension of each.
 *
 * @python inner|Tensor.inner(input, other, *, out=None)
 */
TL_API tl_tensor *tl_inner(tl_tensor *input, tl_tensor *other);

/** The Kronecker product.
 *
 * @python kron|Tensor.kron(input, other, *, out=None)
 */
TL_API tl_tensor *tl_kron(tl_tensor *input, tl_tensor *other);

/** beta * input + alpha * mm(mat1, mat2). With beta = 0, NaN in `input` does not spread.
 *
 * @python addmm|Tensor.addmm(input, mat1, mat2, *, beta=1, alpha=1, out=None)
 * @python addmm(beta, input, alpha, mat1, mat2)
 * @python addmm(beta, input, mat1, mat2, *, alpha=1)
 * @python Tensor.addmm(input, beta, alpha, mat1, mat2)
 * @python Tensor.addmm(input, beta, mat1, mat2, *, alpha=1)
 */
TL_API tl_tensor *tl_addmm(tl_tensor *input, tl_tensor *mat1, tl_tensor *mat2, double beta,
                           double alpha);

/** @python Tensor.addmm_(input, mat1, mat2, *, beta=1, alpha=1)
 * @python Tensor.addmm_(input, beta, alpha, mat1, mat2)
 * @python Tensor.addmm_(input, beta, mat1, mat2, *, alpha=1)
 */
TL_API tl_tensor *tl_addmm_(tl_tensor *input, tl_tensor *mat1, tl_tensor *mat2, double beta,
                            double alpha);

/** beta * input + alpha * mv(mat, vec). With beta = 0, NaN in `input` does not spread.
 *
 * @python addmv|Tensor.addmv(input, mat, vec, *, beta=1, alpha=1, out=None)
 * @python addmv(beta, input, alpha, mat, vec)
 * @python addmv(beta, input, mat, vec, *, alpha=1)
 * @python Tensor.addmv(input, beta, alpha, mat, vec)
 * @python Tensor.addmv(input, beta, mat, vec, *, alpha=1)
 */
TL_API tl_tensor *tl_addmv(tl_tensor *input, tl_tensor *mat, tl_tensor *vec, double beta,
                           double alpha);

/** @python Tensor.addmv_(input, mat, vec, *, beta=1, alpha=1)
 * @python Tensor.addmv_(input, beta, alpha, mat, vec)
 * @python Tensor.addmv_(input, beta, mat, vec, *, alpha=1)
 */
TL_API tl_tensor *tl_addmv_(tl_tensor *input, tl_tensor *mat, tl_tensor *vec, double beta,
                            double alpha);

/** beta * input + alpha * bmm(batch1, batch2). With beta = 0, NaN in `input` does not spread.
 *
 * @python baddbmm|Tensor.baddbmm(input, batch1, batch2, *, beta=1, alpha=1, out=None)
 * @python baddbmm(beta, input, alpha, batch1, batch2)
 * @python baddbmm(beta, input, batch1, batch2, *, alpha=1)
 * @python Tensor.baddbmm(input, beta, alpha, batch1, batch2)
 * @python Tensor.baddbmm(input, beta, batch1, batch2, *, alpha=1)
 */
TL_API tl_tensor *tl_baddbmm(tl_tensor *input, tl_tensor *batch1, tl_tensor *batch2, double beta,
                             double alpha);

/** @python Tensor.baddbmm_(input, batch1, batch2, *, beta=1, alpha=1)
 * @python Tensor.baddbmm_(input, beta, alpha, batch1, batch2)
 * @python Tensor.baddbmm_(input, beta, batch1, batch2, *, alpha=1)
 */
TL_API tl_tensor *tl_baddbmm_(tl_tensor *input, tl_tensor *batch1, tl_tensor *batch2, double beta,
                              double alpha);

/** beta * input + alpha * the sum of bmm(batch1, batch2). With beta = 0, NaN in `input` does not
 * spread.
 *
 * @python addbmm|Tensor.addbmm(input, batch1, batch2, *, beta=1, alpha=1, out=None)
 * @python addbmm(beta, input, alpha, batch1, batch2)
 * @python addbmm(beta, input, batch1, batch2, *, alpha=1)
 * @python Tensor.addbmm(input, beta, alpha, batch1, batch2)
 * @python Tensor.addbmm(input, beta, batch1, batch2, *, alpha=1)
 */
TL_API tl_tensor *tl_addbmm(tl_tensor *input, tl_tensor *batch1, tl_tensor *batch2, double beta,
                            double alpha);

/** @python Tensor.addbmm_(input, batch1, batch2, *, beta=1, alpha=1)
 * @python Tensor.addbmm_(input, beta, alpha, batch1, batch2)
 * @python Tensor.addbmm_(input, beta, batch1, batch2, *, alpha=1)
 */
TL_API tl_tensor *tl_addbmm_(tl_tensor *input, tl_tensor *batch1, tl_tensor *batch2, double beta,
                             double alpha);

/** input weight^T + bias, along the last dimension. `bias` may be TL_NONE.
 *
 * @python nn.functional.linear(input, weight, bias=None, *, out=None)
 */
TL_API tl_tensor *tl_linear(tl_tensor *input, tl_tensor *weight, tl_tensor *bias);

/** Sums products over dimensions `a_dims` of `a` and `b_dims` of `b`, taken in pairs.
 *
 * @python _tensordot(a, b, a_dims, b_dims)
 */
TL_API tl_tensor *tl_tensordot(tl_tensor *a, tl_tensor *b, tl_ints a_dims, tl_ints b_dims);

/** Einstein summation, as in "bij,bjk->bik". Operands are multiplied from left to right.
 *
 * @python _einsum(equation, operands)
 */
TL_API tl_tensor *tl_einsum(const char *equation, tl_tensors operands);

/** The cross product along `dim`, or else along the first dimension of size 3.
 *
 * @python cross|Tensor.cross(input, other, dim=None, *, out=None)
 * @python linalg.cross(input, other, *, dim=-1, out=None)
 */
TL_API tl_tensor *tl_cross(tl_tensor *input, tl_tensor *other, tl_optional_int dim);

/** The sum of a matrix's diagonal.
 *
 * @python trace|Tensor.trace(input)
 */
TL_API tl_tensor *tl_trace(tl_tensor *input);

/** The p-norm distances between the rows of [..., P, M] and of [..., R, M], as [..., P, R]. For p =
 * 2, `compute_mode` says whether to go through a matrix product, which is taken in float64.
 *
 * @python cdist(x1, x2, p=2.0, compute_mode="use_mm_for_euclid_dist_if_necessary")
 */
TL_API tl_tensor *tl_cdist(tl_tensor *x1, tl_tensor *x2, double p, const char *compute_mode);

/** Of the matrices over two dimensions: the "fro" (Frobenius) or "nuc" (nuclear) norm.
 *
 * @python linalg.matrix_norm(input, ord="fro", dim=(-2, -1), keepdim=False, *, dtype=None, out=None)
 */
TL_API tl_tensor *tl_matrix_norm_named(tl_tensor *input, const char *ord, tl_ints dim, bool keepdim,
                                       tl_dtype dtype);

/** The largest column sum (1), singular value (2) or row sum (inf); for a negative `ord`, the
 * smallest.
 *
 * @python linalg.matrix_norm(input, ord, dim=(-2, -1), keepdim=False, *, dtype=None, out=None)
 */
TL_API tl_tensor *tl_matrix_norm(tl_tensor *input, double ord, tl_ints dim, bool keepdim,
                                 tl_dtype dtype);

/* The rest take float32 or float64 matrices with any leading dimensions. They work in float64 on
 * the CPU, whatever the device, and are meant for matrices of modest size. */

/** An orthonormal Q and an upper triangular R with Q R = A. `mode` is "reduced" (or NULL),
 * "complete" for a square Q, or "r" for an empty one.
 *
 * @python linalg.qr(A, mode="reduced", *, out=None) -> (Q, R)
 */
TL_API tl_tensors tl_qr(tl_tensor *A, const char *mode);

/** X with A X = B or, unless `left`, X A = B. B may be vectors. A singular A is an error.
 *
 * @python linalg.solve(A, B, *, left=True, out=None)
 */
TL_API tl_tensor *tl_solve(tl_tensor *A, tl_tensor *B, bool left);

/** The inverse. A singular matrix is an error.
 *
 * @python linalg.inv(A, *, out=None)
 * @python inverse|Tensor.inverse(input:A, *, out=None)
 */
TL_API tl_tensor *tl_inverse(tl_tensor *A);

/** The determinant. At a singular matrix of n rows, a gradient that is recorded in turn takes
 * memory of the order of n^4.
 *
 * @python linalg.det(A, *, out=None)
 * @python det|Tensor.det(input:A)
 */
TL_API tl_tensor *tl_det(tl_tensor *A);

/** The determinant's sign, and the logarithm of its magnitude.
 *
 * @python linalg.slogdet(A, *, out=None) -> (sign, logabsdet)
 * @python slogdet|Tensor.slogdet(input:A) -> (sign, logabsdet)
 */
TL_API tl_tensors tl_slogdet(tl_tensor *A);

/** The logarithm of the determinant; NaN where that is negative.
 *
 * @python logdet|Tensor.logdet(input)
 */
TL_API tl_tensor *tl_logdet(tl_tensor *input);

/** The singular values, from the largest down.
 *
 * @python linalg.svdvals(A, *, out=None)
 */
TL_API tl_tensor *tl_svdvals(tl_tensor *A);

/** The pseudo-inverse. Singular values up to `rcond` times the largest count as zero.
 *
 * @python pinverse|Tensor.pinverse(input, rcond=1e-15)
 */
TL_API tl_tensor *tl_pinverse(tl_tensor *input, double rcond);

/** The minimum-norm X that minimises |A X - B|, with the squared residuals, and the rank and
 * singular values of A. Singular values up to `rcond` times the largest count as zero. `driver`
 * says which of the last three are left empty: with "gelsy" (or NULL) all but the rank; with
 * "gels", which takes the rank to be full, all but the residuals; with "gelsd" or "gelss" none.
 * Only a tall A of full rank has residuals.
 *
 * @python linalg.lstsq(input:A, b:B, rcond=None, *, driver=None, out=None) -> (solution, residuals, rank, singular_values)
 */
TL_API tl_tensors tl_lstsq(tl_tensor *A, tl_tensor *B, tl_optional_real rcond, const char *driver);

#endif
