#include "allocator.h"

#include <stdlib.h>
#include <string.h>

#include "uploads.h"

enum {
    GRAIN = 512,
    MIB = 1 << 20,
    LARGEST_SMALL_BLOCK = MIB,
    SEGMENT_GRAIN = 2 * MIB,
    MIN_LARGE_SEGMENT = 16 * MIB,
};

static const size_t max_bytes = (size_t)1 << 56;
static bool is_cache_off;

__attribute__((constructor)) static void read_setting(void)
{
    const char *setting = getenv("TALLOW_CUDA_NO_CACHE");
    is_cache_off = setting && *setting && strcmp(setting, "0") != 0;
}

static size_t round_up(size_t bytes, size_t grain)
{
    return (bytes + grain - 1) / grain * grain;
}

static int highest_bit(size_t bytes)
{
    return 63 - __builtin_clzll(bytes);
}

static gpu_block **list_of(gpu_pool *pool, const gpu_block *block)
{
    return &pool->free_blocks[block->is_small][highest_bit(block->bytes)];
}

static void enlist(gpu_pool *pool, gpu_block *block)
{
    gpu_block **head = list_of(pool, block);
    block->is_free = true;
    block->previous = NULL;
    block->next = *head;
    if (*head)
        (*head)->previous = block;
    *head = block;
}

static void delist(gpu_pool *pool, gpu_block *block)
{
    *(block->previous ? &block->previous->next : list_of(pool, block)) = block->next;
    if (block->next)
        block->next->previous = block->previous;
    block->is_free = false;
    block->next = NULL;
}

static gpu_block *take_best_fit(gpu_pool *pool, size_t bytes, bool is_small)
{
    gpu_block *best = NULL;
    for (int bit = highest_bit(bytes); bit < 64 && !best; bit++) {
        for (gpu_block *block = pool->free_blocks[is_small][bit]; block; block = block->next) {
            if (block->bytes >= bytes && (!best || block->bytes < best->bytes))
                best = block;
            if (block->bytes == bytes)
                break;
        }
    }
    if (best)
        delist(pool, best);
    return best;
}

/* If the remainder's record cannot be allocated, the block stays unsplit. */
static void split(gpu_pool *pool, gpu_block *block, size_t bytes)
{
    gpu_block *rest = block->bytes > bytes ? malloc(sizeof *rest) : NULL;
    if (!rest)
        return;
    *rest = (gpu_block){block->data + bytes, block->bytes - bytes, block, block->higher,
                        .is_small = block->is_small};
    if (block->higher)
        block->higher->lower = rest;
    block->higher = rest;
    block->bytes = bytes;
    enlist(pool, rest);
}

static void absorb_higher(gpu_block *block)
{
    gpu_block *higher = block->higher;
    block->bytes += higher->bytes;
    block->higher = higher->higher;
    if (block->higher)
        block->higher->lower = block;
    free(higher);
}

static void raise_peak(int64_t *peak, int64_t value)
{
    *peak = value > *peak ? value : *peak;
}

static gpu_block *new_segment(gpu_pool *pool, size_t bytes, bool is_small, cudaError_t *error)
{
    gpu_block *block = malloc(sizeof *block);
    void *data = NULL;
    *error = block ? cudaMalloc(&data, bytes) : cudaErrorMemoryAllocation;
    if (!block || *error) {
        cudaGetLastError();
        free(block);
        return NULL;
    }
    *block = (gpu_block){data, bytes, .is_small = is_small};
    pool->usage.reserved += (int64_t)bytes;
    raise_peak(&pool->usage.peak_reserved, pool->usage.reserved);
    return block;
}

/* The driver waits for queued work before it frees. If it fails, so will the next call. */
static void free_segment(gpu_pool *pool, gpu_block *block)
{
    if (cudaFree(block->data) != cudaSuccess)
        cudaGetLastError();
    pool->usage.reserved -= (int64_t)block->bytes;
    free(block);
}

static void free_idle_memory(gpu *owner)
{
    gpu_pool *pool = &owner->pool;
    gpu_free_staging(owner);
    for (int list = 0; list < 2 * 64; list++) {
        for (gpu_block *block = pool->free_blocks[list / 64][list % 64], *next; block;
             block = next) {
            next = block->next;
            if (!block->lower && !block->higher) {
                delist(pool, block);
                free_segment(pool, block);
            }
        }
    }
}

static gpu_block *find_or_make(gpu *owner, size_t bytes, cudaError_t *error)
{
    gpu_pool *pool = &owner->pool;
    if (is_cache_off)
        return new_segment(pool, bytes, false, error);
    bool is_small = bytes <= LARGEST_SMALL_BLOCK;
    gpu_block *block = take_best_fit(pool, bytes, is_small);
    size_t least = round_up(bytes, SEGMENT_GRAIN);
    size_t ample = is_small || least > MIN_LARGE_SEGMENT ? least : MIN_LARGE_SEGMENT;
    if (!block)
        block = new_segment(pool, ample, is_small, error);
    if (!block && *error == cudaErrorMemoryAllocation) {
        free_idle_memory(owner);
        block = new_segment(pool, least, is_small, error);
    }
    if (!block && is_small && *error == cudaErrorMemoryAllocation)
        block = take_best_fit(pool, bytes, false);
    if (block)
        split(pool, block, bytes);
    return block;
}

static gpu_block *acquire(gpu *owner, size_t bytes, cudaError_t *error)
{
    gpu_pool *pool = &owner->pool;
    *error = cudaErrorMemoryAllocation;
    if (bytes > max_bytes)
        return NULL;
    bytes = round_up(bytes ? bytes : 1, is_cache_off ? 1 : GRAIN);
    pthread_mutex_lock(&pool->lock);
    gpu_block *block = find_or_make(owner, bytes, error);
    pool->usage.allocated += block ? (int64_t)block->bytes : 0;
    raise_peak(&pool->usage.peak_allocated, pool->usage.allocated);
    pthread_mutex_unlock(&pool->lock);
    return block;
}

gpu_block *gpu_try_acquire(gpu *owner, size_t bytes)
{
    cudaError_t error;
    return acquire(owner, bytes, &error);
}

gpu_block *gpu_acquire(gpu *owner, size_t bytes)
{
    cudaError_t error;
    gpu_block *block = acquire(owner, bytes, &error);
    if (block)
        return block;
    size_t unused = 0, total = 0;
    if (error == cudaErrorMemoryAllocation)
        error = cudaMemGetInfo(&unused, &total);
    if (tl_cuda_check(error, "allocating memory"))
        return NULL;
    gpu_usage usage = gpu_usage_of(owner);
    library->fail(TL_ERR_MEMORY,
                  "%s is out of memory: %.1f MiB were asked for, but %.1f of its %.1f MiB are "
                  "free. Tensors hold %.1f MiB, and %.1f MiB more lie in gaps between them",
                  owner->name, (double)bytes / MIB, (double)unused / MIB, (double)total / MIB,
                  (double)usage.allocated / MIB, (double)(usage.reserved - usage.allocated) / MIB);
    return NULL;
}

static void keep(gpu_pool *pool, gpu_block *block)
{
    if (block->higher && block->higher->is_free) {
        delist(pool, block->higher);
        absorb_higher(block);
    }
    if (block->lower && block->lower->is_free) {
        block = block->lower;
        delist(pool, block);
        absorb_higher(block);
    }
    enlist(pool, block);
}

void gpu_release(gpu *owner, gpu_block *block)
{
    if (!block || gpu_is_lost_to_fork())
        return;
    gpu_pool *pool = &owner->pool;
    pthread_mutex_lock(&pool->lock);
    pool->usage.allocated -= (int64_t)block->bytes;
    if (is_cache_off)
        free_segment(pool, block);
    else
        keep(pool, block);
    pthread_mutex_unlock(&pool->lock);
}

void gpu_empty_cache(gpu *owner)
{
    pthread_mutex_lock(&owner->pool.lock);
    free_idle_memory(owner);
    pthread_mutex_unlock(&owner->pool.lock);
}

gpu_usage gpu_usage_of(gpu *owner)
{
    if (gpu_is_lost_to_fork())
        return (gpu_usage){0};
    pthread_mutex_lock(&owner->pool.lock);
    gpu_usage usage = owner->pool.usage;
    pthread_mutex_unlock(&owner->pool.lock);
    return usage;
}

void gpu_reset_peaks(gpu *owner)
{
    if (gpu_is_lost_to_fork())
        return;
    gpu_pool *pool = &owner->pool;
    pthread_mutex_lock(&pool->lock);
    pool->usage.peak_allocated = pool->usage.allocated;
    pool->usage.peak_reserved = pool->usage.reserved;
    pthread_mutex_unlock(&pool->lock);
}

void *tl_cuda_scratch(const tl_cuda_launch *launch, size_t bytes)
{
    gpu_work *work = (gpu_work *)launch;
    gpu_block *block = gpu_acquire(work->gpu, bytes);
    if (!block)
        return NULL;
    block->next = work->scratch;
    work->scratch = block;
    return block->data;
}

bool tl_cuda_make_room(const tl_cuda_launch *launch, int error)
{
    if (error != cudaErrorMemoryAllocation)
        return false;
    cudaGetLastError();
    gpu_empty_cache(((const gpu_work *)launch)->gpu);
    return true;
}
