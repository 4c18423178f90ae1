/* A norm's running statistics. They are updated in double in every variant. */
#ifndef TALLOW_CUDA_KERNELS_BODIES_RUNNING_STATS_H
#define TALLOW_CUDA_KERNELS_BODIES_RUNNING_STATS_H

#include "kernels/bodies/words.h"

/* As tl_real_lerp(), which computes in the variant's type. */
GPU_INLINE double moved_towards(double old, double goal, double momentum)
{
    double gap = goal - old;
    if (isfinite(gap) || isnan(old) || isnan(goal))
        return momentum < 0.5 ? old + momentum * gap : goal - (1 - momentum) * gap;
    if (old == goal && !isnan(momentum))
        return old;
    return (momentum == 1 ? 0 : old * (1 - momentum)) + (momentum == 0 ? 0 : goal * momentum);
}

/* `running` is the mean and the variance. */
GPU_INLINE void track_statistics(const tl_running_stats_params *params, const gpu_vector *running,
                                 gpu_index i, double mean, double variance)
{
    double olds[2] = {gpu_vector_at(&running[0], i), gpu_vector_at(&running[1], i)};
    GPU_UNROLLED
    for (int k = 0; k < 2; k++)
        gpu_set_vector_at(
            &running[k], i,
            moved_towards(olds[k], params->scales[k] * (k ? variance : mean), params->momentum));
}

GPU_INLINE void update_running_stats(const gpu_running_stats_args *a, gpu_index i)
{
    if (i < a->count)
        track_statistics(&a->params, &a->arrays[TL_RUNNING_MEAN], i,
                         gpu_vector_at(&a->arrays[TL_RUNNING_BATCH_MEAN], i),
                         gpu_vector_at(&a->arrays[TL_RUNNING_BATCH_VARIANCE], i));
}

#endif
