/* A stand-in for the CUDA runtime, cuBLAS and the running of cuDNN's plans, on the host.
 *
 * Linked with the module's real host code and its kernels compiled for the host, it gives two
 * "GPUs" on any machine. It holds each call to the rules that NVIDIA documents, and a breach stops
 * the process. Work is done at once, but counts as pending until something waits for it. */
#ifndef TALLOW_TESTS_STAND_IN_H
#define TALLOW_TESTS_STAND_IN_H

#include "tensor/dtype.h"

#define REQUIRE(rule) ((rule) ? (void)0 : stand_in_stop(#rule, __func__))
_Noreturn void stand_in_stop(const char *rule, const char *function);

/* For tests: the next `times` calls of `function` return `status`. */
TL_API void stand_in_inject(const char *function, int status, int times);

/* For tests: how many calls of `function` there have been. */
TL_API int stand_in_calls(const char *function);

/* For tests: how many of tallow's own grids this thread has launched. */
TL_API int stand_in_launches(void);

/* For tests: how many of those the latest upload had to wait for. */
TL_API int stand_in_launches_before_upload(void);

/* From now on the GPUs have an H100's size, and this thread's work is planned but not computed. */
TL_API void stand_in_start_dry_run(void);
bool stand_in_is_dry(void);

/* The sizes of the operands of all calls so far, once for each pass over them. */
TL_API int64_t stand_in_bytes_moved(void);
void stand_in_count_elements(int64_t count, tl_dtype dtype);

/* The sizes of the workspaces of all of cuDNN's calls so far. */
TL_API int64_t stand_in_workspace_bytes(void);

/* Counts a call, and gives the status that was injected for it, or 0. */
int stand_in_called(const char *function);

/* Whether all of a range lies in one allocation of the thread's GPU. */
bool stand_in_is_on_gpu(const void *memory, size_t bytes);

/* Whether `stream` belongs to the thread's GPU. */
bool stand_in_is_current(const void *stream);

static inline double stand_in_load(const void *data, int64_t at, tl_dtype dtype)
{
    return tl_load_real((const char *)data + at * (int64_t)tl_element_bytes(dtype), dtype);
}

/* Rounds at each term as a GPU would, so that no test comes to rely on sums in double. */
static inline double stand_in_add(double sum, double term, bool is_wide)
{
    return is_wide ? sum + term : (float)(sum + term);
}

static inline void stand_in_store(void *data, int64_t at, tl_dtype dtype, double value)
{
    tl_store_real((char *)data + at * (int64_t)tl_element_bytes(dtype), dtype, value);
}

#endif
