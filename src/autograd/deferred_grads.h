/* Gradients that are left pending, to save passes over memory where two of them are added. */
#ifndef TALLOW_AUTOGRAD_DEFERRED_GRADS_H
#define TALLOW_AUTOGRAD_DEFERRED_GRADS_H

#include "tensor/pending.h"

/* The inputs of its recipe. */
enum { TL_SUM_FIRST, TL_SUM_SECOND };

tl_compute_function tl_compute_sum;

/* A sum for a derivative that can add as it reads. The two are alike, and `first` covers its
 * storage. The result has its layout. */
tl_tensor *tl_defer_sum(tl_tensor *first, tl_tensor *second);

/* Makes `output`, from tl_new_unallocated(), a pending copy of `values`, which broadcast to it. */
tl_tensor *tl_defer_broadcast(tl_tensor *output, tl_tensor *values);

/* sum += grad, without expanding such a copy. Nothing else can see `sum`. */
tl_status tl_add_gradient_to(tl_tensor *sum, tl_tensor *grad);

#endif
