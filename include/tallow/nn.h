/* Layers and initialisers for C programs.
 *
 * A module is a reference-counted function of one tensor, with parameters, buffers and children.
 * Their names and starting distributions are PyTorch's, so saved state moves between C and Python.
 * A module starts in training mode, on the CPU, in the default dtype. */
#ifndef TALLOW_NN_H
#define TALLOW_NN_H

#include <tallow/conv.h>
#include <tallow/create.h>
#include <tallow/embedding.h>
#include <tallow/named.h>
#include <tallow/pool.h>

/** A layer, or a whole network. A reference-counted handle. */
typedef struct tl_module tl_module;

/** A borrowed list of modules. They are named by position where `names` is NULL. */
typedef struct {
    tl_module *const *items;
    int count;
    const char *const *names;
} tl_modules;

#ifndef __cplusplus
/** As in TL_MODULES(first, second). It lasts until the end of its block. */
#define TL_MODULES(...)                              \
    ((tl_modules){(tl_module *const[]){__VA_ARGS__}, \
                  (int)(sizeof((tl_module *const[]){__VA_ARGS__}) / sizeof(tl_module *)), NULL})
#endif

/** Runs a module. Errors, in this call or in a later backward pass, name the dotted path from the
 * outermost running module to the one at fault. */
TL_API tl_tensor *tl_forward(tl_module *module, tl_tensor *input);

/** Sets the mode of `module` and all beneath it. Batch norm and dropout follow it. */
TL_API tl_status tl_set_training(tl_module *module, bool training);
TL_API bool tl_is_training(const tl_module *module);

/** The parameters of `module` and all beneath it, each once. These lists belong to the innermost
 * scope, and their tensors to the module. */
TL_API tl_tensors tl_parameters(tl_module *module);
TL_API tl_named_tensors tl_named_parameters(tl_module *module);
TL_API tl_named_tensors tl_named_buffers(tl_module *module);

/** Parameters and buffers, to be saved. One that is shared appears under each of its names. */
TL_API tl_named_tensors tl_state_dict(tl_module *module);

/** Copies values in. Fails before it copies any unless the names and shapes match exactly. */
TL_API tl_status tl_load_state_dict(tl_module *module, tl_named_tensors state);

/** The module, or the parameter or buffer, at a dotted path. Borrowed from `module`. */
TL_API tl_module *tl_submodule(tl_module *module, const char *path);
TL_API tl_tensor *tl_module_tensor(tl_module *module, const char *path);

/** Converts the module's tensors in place, and drops their gradients. A dtype applies to those that
 * are floating point, and a memory format to those of its rank. Returns `module`. */
TL_API tl_module *tl_module_to(tl_module *module, const tl_tensor_options *options);

/** Feeds each layer's output to the next. */
TL_API tl_module *tl_nn_sequential(tl_modules layers);

/** What tl_nn_custom() makes a module from. It copies the names, and retains the members. */
typedef struct {
    /** Runs in a scope of its own, and gets the payload's data. */
    tl_tensor *(*forward)(tl_module *self, tl_tensor *input, void *data);
    tl_payload payload;
    tl_modules children;
    tl_named_tensors parameters; /**< Floating-point leaves, which are made to require gradients. */
    tl_named_tensors buffers;
    int64_t reserved[4];
} tl_module_parts;

/** A module of the caller's own. Its members' names are distinct and have no dots. */
TL_API tl_module *tl_nn_custom(const tl_module_parts *parts);

/** tl_linear() with a "weight", and a "bias" if `bias` is true. */
TL_API tl_module *tl_nn_linear(int64_t in_features, int64_t out_features, bool bias);

/** `kernel_size` holds one size for each spatial axis, or one for all. */
TL_API tl_module *tl_nn_conv1d(int64_t in_channels, int64_t out_channels, tl_ints kernel_size,
                               bool bias, const tl_conv_options *options);
TL_API tl_module *tl_nn_conv2d(int64_t in_channels, int64_t out_channels, tl_ints kernel_size,
                               bool bias, const tl_conv_options *options);
TL_API tl_module *tl_nn_conv3d(int64_t in_channels, int64_t out_channels, tl_ints kernel_size,
                               bool bias, const tl_conv_options *options);
TL_API tl_module *tl_nn_conv_transpose1d(int64_t in_channels, int64_t out_channels,
                                         tl_ints kernel_size, bool bias,
                                         const tl_conv_options *options);
TL_API tl_module *tl_nn_conv_transpose2d(int64_t in_channels, int64_t out_channels,
                                         tl_ints kernel_size, bool bias,
                                         const tl_conv_options *options);
TL_API tl_module *tl_nn_conv_transpose3d(int64_t in_channels, int64_t out_channels,
                                         tl_ints kernel_size, bool bias,
                                         const tl_conv_options *options);

/** Options of tl_nn_batch_norm(). */
typedef struct {
    tl_optional_real momentum, eps; /**< Else 0.1 and 1e-5. */
    int64_t reserved[4];
} tl_batch_norm_options;

/** For [batch, channels, any sizes...], with a weight, a bias and running statistics. */
TL_API tl_module *tl_nn_batch_norm(int64_t channels, const tl_batch_norm_options *options);

/** tl_max_pool1d() and related operators, as layers. */
TL_API tl_module *tl_nn_max_pool1d(tl_ints kernel_size, const tl_pool_options *options);
TL_API tl_module *tl_nn_max_pool2d(tl_ints kernel_size, const tl_pool_options *options);
TL_API tl_module *tl_nn_max_pool3d(tl_ints kernel_size, const tl_pool_options *options);

/** tl_avg_pool1d() and related operators, as layers. */
TL_API tl_module *tl_nn_avg_pool1d(tl_ints kernel_size, const tl_pool_options *options);
TL_API tl_module *tl_nn_avg_pool2d(tl_ints kernel_size, const tl_pool_options *options);
TL_API tl_module *tl_nn_avg_pool3d(tl_ints kernel_size, const tl_pool_options *options);

/** tl_adaptive_avg_pool1d() and related operators, as layers. */
TL_API tl_module *tl_nn_adaptive_avg_pool1d(tl_ints output_size);
TL_API tl_module *tl_nn_adaptive_avg_pool2d(tl_ints output_size);
TL_API tl_module *tl_nn_adaptive_avg_pool3d(tl_ints output_size);

/** tl_dropout() in training mode, and otherwise nothing. */
TL_API tl_module *tl_nn_dropout(double p);

/** Merges all dimensions but the first. */
TL_API tl_module *tl_nn_flatten(void);

/** tl_relu() and tl_leaky_relu() as layers. */
TL_API tl_module *tl_nn_relu(void);
TL_API tl_module *tl_nn_leaky_relu(double negative_slope);

/** Any other activation, such as tl_silu, or tl_relu_ to work in place. */
TL_API tl_module *tl_nn_function(tl_tensor *(*function)(tl_tensor *input));

/* Initialisers overwrite `tensor`, record no history, and return it. They draw from the default
 * generator. For a weight [out, in, kernel sizes...], fan_in is in times the kernel's elements, and
 * fan_out is out times them. */

/** One value, values from `low` up to `high`, or normal ones. */
TL_API tl_tensor *tl_init_constant(tl_tensor *tensor, double value);
TL_API tl_tensor *tl_init_uniform(tl_tensor *tensor, double low, double high);
TL_API tl_tensor *tl_init_normal(tl_tensor *tensor, double mean, double std);

/** Variance gain^2 / fan_in. Before a ReLU, the gain to use is sqrt(2). */
TL_API tl_tensor *tl_init_kaiming_uniform(tl_tensor *tensor, double gain);
TL_API tl_tensor *tl_init_kaiming_normal(tl_tensor *tensor, double gain);

/** Variance gain^2 * 2 / (fan_in + fan_out). */
TL_API tl_tensor *tl_init_xavier_uniform(tl_tensor *tensor, double gain);
TL_API tl_tensor *tl_init_xavier_normal(tl_tensor *tensor, double gain);

/** The `norm_type`-norm of all the tensors' elements together, on the first one's device, with no
 * history. It is 0 for an empty list.
 *
 * @python _total_norm(tensors, norm_type)
 */
TL_API tl_tensor *tl_total_norm(tl_tensors tensors, double norm_type);

/** Scales the tensors, in place and with no history, so that their `total_norm` falls to `max_norm`
 * if it is greater.
 *
 * @python _limit_norm_(tensors, max_norm, total_norm)
 */
TL_API tl_status tl_limit_norm_(tl_tensors tensors, double max_norm, tl_tensor *total_norm);

/** The two together, on the gradients of those `parameters` that have one. Returns their total norm
 * as it was. */
TL_API tl_tensor *tl_clip_grad_norm_(tl_tensors parameters, double max_norm, double norm_type);

/** Undoes a loss scale: multiplies `grads`, which are on one device, by the one number in `factor`,
 * rounded to float32, in place and with no history. The result, a float32 scalar on that device, is
 * 1 if any product is not finite, and else 0.
 *
 * @python _unscale_(grads, factor)
 */
TL_API tl_tensor *tl_unscale_(tl_tensors grads, tl_tensor *factor);

#endif
