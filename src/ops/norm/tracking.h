/* The running statistics of batch and instance norm. */
#ifndef TALLOW_OPS_NORM_TRACKING_H
#define TALLOW_OPS_NORM_TRACKING_H

#include "ops/norm/fusion.h"

typedef struct {
    tl_tensor *mean, *variance;
} tl_statistics;

/* What a call uses if its statistics are frozen, and otherwise updates. Any may be TL_NONE. */
typedef struct {
    tl_statistics running;
    tl_tensor *batches; /* counts the updates */
    tl_running_stats_params update;
    bool is_updated;
} tl_tracking;

/* Writes the mean and variance of a batch norm's inputs, and may update `t` in the same kernel. */
tl_status tl_measure_batch(tl_norm_params params, tl_norm_inputs in, tl_tracking *t);

/* Updates `t`, unless that is done. `measured` has one value for each channel, or one for each
 * channel of each sample. */
tl_status tl_finish_tracking(tl_tracking *t, tl_statistics measured);

#endif
