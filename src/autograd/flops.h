/* Counting the arithmetic of products and convolutions. Operators count it when they are asked for
 * it, so deferring, fusing and the choice of an algorithm change nothing. */
#ifndef TALLOW_AUTOGRAD_FLOPS_H
#define TALLOW_AUTOGRAD_FLOPS_H

#include "kernel/conv.h"

/* `kind` is PyTorch's name for the primitive, such as "bmm". A multiply-add counts as two. */
void tl_count_flops(const char *kind, double flops);

/* For one pass. */
void tl_count_conv_flops(const tl_conv *conv);

#endif
