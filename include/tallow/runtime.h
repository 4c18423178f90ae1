/* The library as a whole: its version, threads, instruction set and memory. */
#ifndef TALLOW_RUNTIME_H
#define TALLOW_RUNTIME_H

#include <tallow/device.h>

/** The release that these headers belong to, as text and in parts for `#if`. */
#define TL_VERSION "0.2.0"
#define TL_VERSION_MAJOR 0
#define TL_VERSION_MINOR 2
#define TL_VERSION_PATCH 0

/** The version of the library that is loaded, which may be newer than TL_VERSION. */
TL_API const char *tl_version(void);

/** The maximum number of threads per kernel. It starts as TALLOW_NUM_THREADS, else OMP_NUM_THREADS,
 * else the CPUs that affinity and the container's quota allow.
 *
 * @python get_num_threads()
 */
TL_API int tl_num_threads(void);

/** Sets the maximum number of threads per kernel, for the whole process.
 *
 * @python set_num_threads(count)
 */
TL_API tl_status tl_set_num_threads(int count);

/** The instruction set of the CPU kernels in use: "avx512", "avx2", "neon", "portable", or
 * "reference" for the reference kernels. It starts as TALLOW_ISA, else the CPU's best.
 *
 * @python backends.cpu.get_isa()
 */
TL_API const char *tl_isa(void);

/** Fails with TL_ERR_VALUE if this build or this CPU lacks the instruction set.
 *
 * @python backends.cpu.set_isa(name)
 */
TL_API tl_status tl_set_isa(const char *name);

/** The instruction sets that tl_set_isa() takes here, best first, separated by spaces.
 *
 * @python backends.cpu.available_isas()
 */
TL_API const char *tl_available_isas(void);

/** Whether results must have the same bits for any number of threads. On the CPU they always do
 * from run to run.
 *
 * @python _set_deterministic(mode)
 */
TL_API void tl_set_deterministic(bool mode);

/** Whether results must have the same bits for any number of threads.
 *
 * @python are_deterministic_algorithms_enabled()
 */
TL_API bool tl_is_deterministic(void);

/** Whether every CPU kernel takes subnormal numbers as zero, as convolutions and matrix products
 * always do. The caller's own floating-point state is left alone. False if the CPU cannot.
 *
 * @python set_flush_denormal(mode)
 */
TL_API bool tl_set_flush_denormal(bool mode);

/** Bytes of host memory in large tensors and workspaces now.
 *
 * @python cpu.memory_allocated()
 */
TL_API int64_t tl_memory_allocated(void);

/** The most that tl_memory_allocated() has been.
 *
 * @python cpu.max_memory_allocated()
 */
TL_API int64_t tl_peak_memory_allocated(void);

/** Returns freed memory, which tallow keeps for reuse, to the system.
 *
 * @python cpu.empty_cache()
 */
TL_API void tl_empty_cache(void);

#endif
