/* How threads are laid over arrays. The host plans these, and bodies read them. */
#ifndef TALLOW_CUDA_KERNELS_GEOMETRY_H
#define TALLOW_CUDA_KERNELS_GEOMETRY_H

#include "kernel/kernel.h"
#include "tensor/element.h"

enum {
    GPU_THREAD_BITS = 8,
    GPU_THREADS = 1 << GPU_THREAD_BITS, /* in every block */
    GPU_WARP_BITS = 5,
    GPU_WARP = 1 << GPU_WARP_BITS,
    GPU_PACK = 4,                   /* neighbouring elements that one instruction moves */
    GPU_MAX_AXES = TL_MAX_DIMS + 1, /* group norm cuts a dimension in two */
    GPU_MAX_OPERANDS = 5,
    GPU_COUNTERS = 1024, /* the most groups of thread groups whose terms are split among blocks */
};

/* For n and value below 2^31, n / value = ((n * multiplier >> 32) + n) >> shift. */
typedef struct {
    int64_t value;
    uint32_t multiplier, shift;
} gpu_divisor;

typedef struct {
    void *data;
    tl_dtype dtype;
} gpu_operand;

/* Numbers the positions of several arrays together. Axis 0 is the innermost. */
typedef struct {
    gpu_divisor size;
    int64_t strides[GPU_MAX_OPERANDS]; /* in elements */
} gpu_axis;

typedef struct {
    int ndim;
    int64_t total;
    gpu_axis axes[GPU_MAX_AXES];
} gpu_walk;

/* What threads hand to each other. */
typedef union {
    double real;
    int64_t integer;
    uint64_t key;
} gpu_cell;

/* A thread group is the threads of a block that share the terms of one output, and a group is the
 * outputs of one block. Where outputs are few, `splits` blocks share each group. */
typedef struct {
    int64_t outputs, terms;
    int size_bits;
    bool is_across; /* neighbouring threads have neighbouring outputs, not neighbouring terms */
    gpu_divisor splits;
    gpu_cell *partials; /* for each block, each cell and each thread group */
} gpu_thread_groups;

typedef enum {
    GPU_UNPACKED,
    GPU_PACKED_TERMS,
    GPU_PACKED_OUTPUTS,
} gpu_packing;

/* Thread groups over strided arrays. A position of the packed walk stands for a pack. */
typedef struct {
    gpu_thread_groups thread_groups;
    gpu_packing packing;
    gpu_walk outputs, terms;
} gpu_sweep;

/* An array [N, C, D, H, W]. */
typedef struct {
    void *data;
    tl_dtype dtype;
    bool is_packed; /* every four channels are an aligned pack */
    int64_t strides[5];
} gpu_volume;

/* Numbers the positions of [any, D, H, W] in row-major order. */
typedef struct {
    gpu_divisor sizes[3];
} gpu_box;

/* Gives each thread a run of channels at one position of a volume. */
typedef struct {
    gpu_box box;
    gpu_divisor runs;
    int64_t total, channels;
    int run_length;
    bool is_channels_last; /* neighbouring threads have neighbouring runs */
} gpu_voxels;

#endif
