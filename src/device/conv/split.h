/* Splitting a convolution whose sums are too long for an algorithm.
 *
 * Equal terms added one after another all round the same way, and a few thousand such additions
 * use up tl_conv_error_bound(). The sums are therefore halved until they are short enough, and the
 * halves' results are added. */
#ifndef TALLOW_DEVICE_CONV_SPLIT_H
#define TALLOW_DEVICE_CONV_SPLIT_H

#include "kernel/conv_algorithm.h"

/* Runs the job whole, or else plans and runs its halves. Declines if the algorithm does not accept
 * one of them. */
tl_status tl_run_conv_in_parts(const tl_conv_plan *plan, const tl_conv_job *job);

/* Whether that would make parts, if it can. They take no epilogue. */
bool tl_has_long_sums(const tl_conv_plan *plan, const tl_conv_job *job);

#endif
