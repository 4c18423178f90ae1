/* The negative log likelihood of given classes. A bad class is reported, and counts as ignored. */
#ifndef TALLOW_CUDA_KERNELS_BODIES_LIKELIHOOD_H
#define TALLOW_CUDA_KERNELS_BODIES_LIKELIHOOD_H

#include "kernels/bodies/thread_groups.h"

typedef struct {
    tl_real *score, *loss; /* the score is NULL unless the position counts */
    double weight;
} class_choice;

GPU_INLINE class_choice choice_at(const gpu_nll_args *a, gpu_index position, bool reports)
{
    gpu_offsets at = gpu_locate(&a->walk, position);
    int64_t chosen =
        gpu_load_integer(a->classes.data, a->classes.dtype, at.of[TL_NLL_WALK_CLASSES]);
    class_choice choice = {NULL, (tl_real *)a->loss + at.of[TL_NLL_WALK_LOSS], 0};
    if (chosen == a->ignored)
        return choice;
    if (chosen >= 0 && chosen < a->class_count) {
        choice.score =
            (tl_real *)a->scores + (at.of[TL_NLL_WALK_SCORES] + chosen * a->class_stride);
        choice.weight =
            a->weight.data ? ((const tl_real *)a->weight.data)[chosen * a->weight.stride] : 1;
    } else if (reports) {
        tl_cuda_report(&a->reporter, chosen, a->class_count, a->ignored);
    }
    return choice;
}

GPU_INLINE double loss_of_choice(class_choice choice)
{
    return choice.score ? tl_class_loss(choice.weight, *choice.score) : 0;
}

GPU_INLINE void nll_of_each(const gpu_nll_args *a, gpu_index position)
{
    if (position >= (gpu_index)a->walk.total)
        return;
    class_choice choice = choice_at(a, position, true);
    *choice.loss = (tl_real)loss_of_choice(choice);
}

/* The thread groups have one output, whose terms are the positions. */
GPU_INLINE void nll_of_all(const gpu_nll_args *a, gpu_index block)
{
    GPU_SHARED gpu_shared_row smem[2];
    GPU_EACH_THREAD (thread) {
        gpu_thread_coords coords = gpu_thread_coords_of(&a->thread_groups, block, thread);
        double loss = 0, weight = 0;
        GPU_ROLLED
        for (gpu_index i = coords.first; i < (gpu_index)a->walk.total; i += coords.step) {
            class_choice choice = choice_at(a, i, true);
            loss += loss_of_choice(choice);
            weight += choice.weight;
        }
        smem[0][thread].real = loss;
        smem[1][thread].real = weight;
    }
    if (!gpu_combine(&a->thread_groups, block, smem, gpu_reduce_op_of(2, TL_REDUCE_SUM)))
        return;
    GPU_EACH_THREAD (thread) {
        gpu_thread_coords coords = gpu_thread_coords_of(&a->thread_groups, block, thread);
        if (!gpu_is_leader(&coords))
            continue;
        double loss = smem[0][thread].real, weight = smem[1][thread].real;
        *(tl_real *)a->loss = (tl_real)(a->total ? loss / weight : loss);
        if (a->total)
            *a->total = weight;
    }
}

GPU_INLINE void nll_grad(const gpu_nll_args *a, gpu_index position)
{
    if (position >= (gpu_index)a->walk.total)
        return;
    class_choice choice = choice_at(a, position, false);
    if (choice.score)
        *choice.score = (tl_real)((a->total ? -1 / *a->total : -1) * choice.weight * *choice.loss);
}

#endif
