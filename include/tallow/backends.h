/* Optional backends, the means to catch one that misbehaves, and the configuration report.
 *
 * A module is a shared object that adds a device or convolution algorithms. One called NAME is the
 * file tallow_NAME.so beside the library, and is loaded when it is first needed. It works only with
 * the release that it was built for. Every switch here is for the whole process. */
#ifndef TALLOW_BACKENDS_H
#define TALLOW_BACKENDS_H

#include <tallow/types.h>

/** Loads the module in the file at `path`, for the rest of the process. Loading it again does
 * nothing. Fails with TL_ERR_BACKEND, and the reason, if it cannot be used.
 *
 * @python backends.load_module(path)
 */
TL_API tl_status tl_load_backend(const char *path);

/** Whether the module called `name` is loaded, after trying to load it. tl_config() says why not.
 *
 * @python backends.has_module(name)
 */
TL_API bool tl_has_backend(const char *name);

/** Prefers the convolution algorithm called `name` wherever it applies; NULL leaves the choice to
 * tallow. It starts as TALLOW_CONV. Fails with TL_ERR_VALUE if there is no such algorithm.
 *
 * @python backends.set_conv_algorithm(name=None)
 */
TL_API tl_status tl_set_conv_algorithm(const char *name);

/** The preferred algorithm, or "".
 *
 * @python backends.get_conv_algorithm()
 */
TL_API const char *tl_preferred_conv_algorithm(void);

/** The names that tl_set_conv_algorithm() takes, separated by spaces, in the innermost scope.
 *
 * @python backends.available_conv_algorithms()
 */
TL_API const char *tl_available_conv_algorithms(void);

/** Whether the first convolution of each shape times the algorithms, and the fastest that agrees
 * with the native result is used from then on. Off by default; a preferred algorithm and
 * tl_set_deterministic() both override it.
 *
 * @python _set_benchmark(mode)
 */
TL_API void tl_set_benchmark(bool mode);

/** The mode of tl_set_benchmark().
 *
 * @python _is_benchmarking()
 */
TL_API bool tl_is_benchmarking(void);

/** Whether oneDNN may run, where it is preferred or is expected to be fastest. On by default.
 *
 * @python _set_onednn_enabled(mode)
 */
TL_API void tl_set_onednn_enabled(bool mode);

/** The mode of tl_set_onednn_enabled().
 *
 * @python _is_onednn_enabled()
 */
TL_API bool tl_is_onednn_enabled(void);

/** Sets a switch of NVIDIA's libraries, for the whole process. Fails for any name but these:
 *
 *     "cudnn"                convolutions go to cuDNN, not to tallow's own kernels; on by default
 *     "cudnn_deterministic"  only to those of its engines that give the same bits every time
 *     "cudnn_tf32"           float32 convolutions may round their inputs to TF32; on by default
 *     "matmul_tf32"          so may float32 matrix products
 *
 * @python _set_cuda_switch(name, mode)
 */
TL_API tl_status tl_set_cuda_switch(const char *name, bool mode);

/** The mode of a switch of tl_set_cuda_switch().
 *
 * @python _cuda_switch(name)
 */
TL_API bool tl_cuda_switch(const char *name);

/** A fact that the module `name` gives about itself, or "" if it is absent or has no such fact. The
 * CUDA module has "cuda", such as "13.0", "cudnn", such as "91900", and "architectures".
 *
 * @python _module_fact(name, key)
 */
TL_API const char *tl_backend_fact(const char *name, const char *key);

/** What a bug report needs, a fact a line: version, compiler, CPU, threads, settings, and the
 * modules, with the reason for any that is absent. The text belongs to the innermost scope.
 *
 * @python backends.config()
 */
TL_API const char *tl_config(void);

/** Whether each kernel call, and each copy made for a backend, writes a line to standard error.
 * It starts as TALLOW_VERBOSE.
 *
 * @python backends.set_verbose(mode)
 */
TL_API void tl_set_verbose(bool mode);

/** The mode of tl_set_verbose().
 *
 * @python backends.is_verbose()
 */
TL_API bool tl_is_verbose(void);

/** Whether convolution, batch norm, the add and the activation after them, and their derivatives,
 * run as fused kernels. Only the last bits can differ. It starts as true unless TALLOW_FUSION is 0.
 *
 * @python backends.set_fusion(mode)
 */
TL_API void tl_set_fusion(bool mode);

/** The mode of tl_set_fusion().
 *
 * @python backends.is_fusion_enabled()
 */
TL_API bool tl_is_fusion_enabled(void);

/** Whether every buffer that a CPU kernel writes is fenced, and checked after the call, so that an
 * overrun fails with TL_ERR_BACKEND. New memory is also filled with NaN. It starts as TALLOW_GUARD.
 *
 * @python backends.set_guard(mode)
 */
TL_API void tl_set_guard(bool mode);

/** The mode of tl_set_guard().
 *
 * @python backends.is_guarded()
 */
TL_API bool tl_is_guarded(void);

/** Whether each convolution is compared with the reference kernel, so that a wrong result fails
 * with TL_ERR_BACKEND. It starts as TALLOW_CHECK.
 *
 * @python backends.set_check(mode)
 */
TL_API void tl_set_check(bool mode);

/** The mode of tl_set_check().
 *
 * @python backends.is_checked()
 */
TL_API bool tl_is_checked(void);

#endif
