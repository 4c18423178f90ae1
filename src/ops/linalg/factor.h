/* Factorisations with their derivatives, of float64 batches [B, rows, columns] on the CPU. */
#ifndef TALLOW_OPS_LINALG_FACTOR_H
#define TALLOW_OPS_LINALG_FACTOR_H

#include "ops/common/operator.h"

static inline tl_tensor *tl_transposed(tl_tensor *matrices)
{
    return tl_transpose(matrices, -2, -1);
}

/* After a failure, every tensor in these is NULL. */
typedef struct {
    tl_tensor *q, *r;
} tl_qr_factors;

typedef struct {
    tl_tensor *u, *s, *v; /* a = u diag(s) v^T, with s as a row */
} tl_svd_factors;

typedef struct {
    tl_tensor *value, *sign, *logarithm; /* each [B, 1, 1] */
} tl_determinants;

tl_qr_factors tl_batch_qr(tl_tensor *a, bool is_complete);
tl_svd_factors tl_batch_svd(tl_tensor *a);
tl_determinants tl_batch_determinants(tl_tensor *a);
tl_tensor *tl_batch_solve(tl_tensor *a, tl_tensor *b);
tl_tensor *tl_batch_inverse(tl_tensor *a);

/* From the factors of `a`, of which only the singular values marked in `counts` are used. */
tl_tensor *tl_batch_pseudo_inverse(tl_tensor *a, tl_svd_factors factors, tl_tensor *counts);

#endif
