/* A sum of two gradients, left pending for a derivative that can add them as it reads them. */
#ifndef TALLOW_AUTOGRAD_DEFERRED_SUM_H
#define TALLOW_AUTOGRAD_DEFERRED_SUM_H

#include "tensor/pending.h"

/* The inputs of its recipe. */
enum { TL_SUM_FIRST, TL_SUM_SECOND };

tl_compute_function tl_compute_sum;

/* The two are alike, and `first` covers its storage. The result has its layout. */
tl_tensor *tl_defer_sum(tl_tensor *first, tl_tensor *second);

#endif
