/* How threads map onto arrays. Planners fill these in on the host, and kernels read them. */
#ifndef TALLOW_CUDA_KERNELS_GEOMETRY_H
#define TALLOW_CUDA_KERNELS_GEOMETRY_H

#include "kernel/kernel.h"
#include "tensor/element.h"

enum {
    GPU_THREAD_BITS = 8,
    GPU_THREADS = 1 << GPU_THREAD_BITS, /* in every block */
    GPU_WARP_BITS = 5,
    GPU_WARP = 1 << GPU_WARP_BITS,
    GPU_PACK = 4,        /* a pack is the elements of one vectorised load, as in float4 */
    GPU_WORD_BYTES = 16, /* of the widest load */
    GPU_MAX_LANES = GPU_WORD_BYTES / 2,
    GPU_WORD_BLOCKS = 2, /* resident in a multiprocessor, for a BLOCK kernel that moves words */
    GPU_MAX_AXES = TL_MAX_DIMS + 1, /* group norm splits C in two */
    GPU_MAX_OPERANDS = 5,
    GPU_COUNTERS = 1024, /* max output tiles in a reduction that is split among blocks */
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

/* A walk maps a linear index to an offset in each of several arrays. Axis 0 is the innermost. */
typedef struct {
    gpu_divisor size;
    int64_t strides[GPU_MAX_OPERANDS]; /* in elements */
} gpu_axis;

typedef struct {
    int ndim;
    int64_t total;
    gpu_axis axes[GPU_MAX_AXES];
} gpu_walk;

/* A partial result of a reduction, as threads exchange it. */
typedef union {
    double real;
    int64_t integer;
    uint64_t key;
} gpu_accumulator;

typedef struct __attribute__((aligned(16))) {
    double first, second;
} gpu_sums;

/* A thread group is the threads of a block that reduce the terms of one output, and an output tile
 * is the outputs of one block. Where outputs are few, `splits` blocks share each tile, as in
 * split-K. */
typedef struct {
    int64_t outputs, terms;
    int size_bits;
    bool is_across; /* adjacent threads take adjacent outputs (a column reduction), not terms */
    gpu_divisor splits;
    gpu_accumulator *partials; /* [blocks][accumulators][thread groups] */
} gpu_thread_groups;

typedef enum {
    GPU_UNPACKED,
    GPU_PACKED_TERMS,
    GPU_PACKED_OUTPUTS,
} gpu_packing;

/* The two loops of a reduction over strided arrays, and their mapping to threads. In the walk that
 * `packing` names, each position is a pack or a word. */
typedef struct {
    gpu_thread_groups thread_groups;
    gpu_packing packing;
    gpu_walk outputs, terms;
} gpu_loop_nest;

/* An array [N, C, D, H, W]. */
typedef struct {
    void *data;
    tl_dtype dtype;
    bool is_packed; /* every four channels are an aligned pack */
    int64_t strides[5];
} gpu_volume;

/* Divisors that split a row-major index into the coordinates of [any, D, H, W]. */
typedef struct {
    gpu_divisor sizes[3];
} gpu_extents;

/* Splits channels that lie last into tiles. A block takes one, with `ranks` threads for each of its
 * packs. */
typedef struct {
    gpu_divisor count, packs;
    int ranks;
} gpu_channel_tiles;

/* Gives each thread a run of channels at one position of a volume. */
typedef struct {
    gpu_extents extents;
    gpu_divisor runs;
    int64_t total, channels;
    int run_length;
    bool is_channels_last; /* neighbouring threads have neighbouring runs */
} gpu_voxels;

#endif
