/* Kernels that factor matrices. Every array is TL_F64, and starts with a dimension for the batch.
 * They take no parameters, and only the CPU needs them: their operators work there.
 *
 * TL_KERNEL_QR           q [B, m, k], r [B, k, n]; a [B, m, n], with m >= k >= n. The signs are
 *                        those of Householder reflections, as in LAPACK.
 * TL_KERNEL_SVD          u [B, m, n], s [B, 1, n], v [B, n, n]; a [B, m, n], with m >= n. s is in
 *                        descending order. A zero singular value has a zero column of u.
 * TL_KERNEL_SOLVE        x [B, n, k]; a [B, n, n], b [B, n, k]. Fails if some a is singular.
 * TL_KERNEL_DETERMINANT  determinant, its sign, the logarithm of its magnitude, each [B, 1, 1];
 *                        a [B, n, n].
 */
#ifndef TALLOW_KERNEL_FACTOR_H
#define TALLOW_KERNEL_FACTOR_H

#include "kernel/kernel.h"

enum { TL_QR_Q, TL_QR_R, TL_QR_A };
enum { TL_SVD_U, TL_SVD_S, TL_SVD_V, TL_SVD_A };
enum { TL_SOLVE_X, TL_SOLVE_A, TL_SOLVE_B };
enum { TL_DET_VALUE, TL_DET_SIGN, TL_DET_LOG_ABS, TL_DET_A };

#endif
