/* The caching allocator for a GPU's memory.
 *
 * The driver's own calls take long and wait for the GPU, so freed memory is kept. Segments from the
 * driver are split into blocks by best fit, and free neighbours are joined. A block can be reused
 * as soon as it is released, since all work on it is in the order of one stream.
 *
 * With TALLOW_CUDA_NO_CACHE=1 every block is a segment of its exact size, which is what
 * compute-sanitizer needs in order to see an overrun. */
#ifndef TALLOW_CUDA_ALLOCATOR_H
#define TALLOW_CUDA_ALLOCATOR_H

#include <pthread.h>

#include <tallow/types.h>

struct gpu;

typedef struct gpu_block {
    char *data;
    size_t bytes;
    struct gpu_block *lower, *higher;  /* its neighbours in the segment */
    struct gpu_block *previous, *next; /* in a list of free blocks; else the owner may use `next` */
    bool is_free, is_small;
} gpu_block;

typedef struct {
    int64_t allocated, reserved, peak_allocated, peak_reserved;
} gpu_usage;

typedef struct {
    pthread_mutex_t lock;
    /* By whether they are small, since small blocks would pin large segments, and then by the
     * highest bit of their size. */
    gpu_block *free_blocks[2][64];
    gpu_usage usage;
} gpu_pool;

/* Call gpu_enter() before these. A block is aligned to 256 bytes. If the driver is out of
 * memory, they empty the cache and retry before returning NULL. Only the second sets an error. */
gpu_block *gpu_try_acquire(struct gpu *owner, size_t bytes);
gpu_block *gpu_acquire(struct gpu *owner, size_t bytes);

/* Returns every segment that is wholly free, and the staging buffers, to the driver. */
void gpu_empty_cache(struct gpu *owner);

/* These may be called at any time. NULL is ignored. */
void gpu_release(struct gpu *owner, gpu_block *block);
gpu_usage gpu_usage_of(struct gpu *owner);
void gpu_reset_peaks(struct gpu *owner);

#endif
