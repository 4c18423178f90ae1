/* The layers. Each keeps its options, and leaves it to its operator to check them against an input.
 */
#include <math.h>
#include <string.h>

#include "nn/module.h"
#include "ops/common/operator.h"

enum { MAX_AXES = 3 };

/* A copy of a list that has a value for each spatial axis, one for all, or none. */
typedef struct {
    int64_t values[MAX_AXES];
    int count;
} axis_list;

static tl_status keep(axis_list *copy, tl_ints given, const char *role, int rank, int64_t min_value)
{
    int64_t spread[MAX_AXES];
    TL_TRY(tl_spatial_option(given, role, rank, min_value, min_value, spread));
    copy->count = given.count ? rank : 0;
    memcpy(copy->values, spread + MAX_AXES - rank, (size_t)rank * sizeof *spread);
    return TL_OK;
}

static tl_status keep_sizes(axis_list *copy, tl_ints given, const char *role, int rank)
{
    if (!given.count)
        return tl_fail(TL_ERR_ARGUMENT, "%s is empty, but needs one size or %d", role, rank);
    return keep(copy, given, role, rank, 1);
}

static tl_ints ints(const axis_list *list)
{
    return (tl_ints){list->values, list->count};
}

/* Adds a weight of `shape`, and a bias of `outputs` if wanted, uniform within 1 / sqrt(fan_in). */
static tl_module *weighted_layer(tl_module_parts parts, const void *settings, size_t size,
                                 tl_ints shape, int64_t outputs, bool has_bias)
{
    tl_tensor *weight = tl_empty(shape, NULL);
    if (!weight)
        return NULL;
    int64_t fan_in = tl_numel(weight) ? tl_numel(weight) / shape.values[0] : 0;
    double bound = fan_in ? 1 / sqrt((double)fan_in) : 0;
    tl_named_tensor parameters[] = {{"weight", tl_init_uniform(weight, -bound, bound)}, {"bias"}};
    if (has_bias)
        parameters[1].tensor = tl_init_uniform(tl_empty(TL_INTS(outputs), NULL), -bound, bound);
    parts.parameters = (tl_named_tensors){parameters, 1 + has_bias};
    return tl_layer_new(parts, settings, size);
}

static tl_tensor *run_linear(tl_module *self, tl_tensor *input, void *data)
{
    return tl_linear(input, tl_layer_tensor(self, 0), tl_layer_tensor(self, 1));
}

tl_module *tl_nn_linear(int64_t in_features, int64_t out_features, bool bias)
{
    TL_OPERATOR("nn_linear");
    return TL_RESULT(weighted_layer((tl_module_parts){run_linear}, NULL, 0,
                                    TL_INTS(out_features, in_features), out_features, bias));
}

typedef struct {
    tl_tensor *(*convolve)(tl_tensor *, tl_tensor *, tl_tensor *, const tl_conv_options *);
    int rank;
    bool is_transposed;
    axis_list stride, padding, dilation, output_padding;
    const char *padding_rule; /* static */
    int64_t groups;
} conv_settings;

static tl_tensor *run_conv(tl_module *self, tl_tensor *input, void *data)
{
    const conv_settings *conv = data;
    tl_conv_options options = {
        .stride = ints(&conv->stride),
        .padding = ints(&conv->padding),
        .dilation = ints(&conv->dilation),
        .output_padding = ints(&conv->output_padding),
        .padding_rule = conv->padding_rule,
        .groups = TL_INT(conv->groups),
    };
    return conv->convolve(input, tl_layer_tensor(self, 0), tl_layer_tensor(self, 1), &options);
}

static tl_status keep_conv_options(conv_settings *conv, const tl_conv_options *options)
{
    const char *rule = options->padding_rule;
    if (rule && strcmp(rule, "same") != 0 && strcmp(rule, "valid") != 0)
        return tl_fail(TL_ERR_ARGUMENT, "padding_rule is \"same\" or \"valid\", but got \"%s\"",
                       rule);
    if (rule)
        conv->padding_rule = strcmp(rule, "same") == 0 ? "same" : "valid";
    conv->groups = tl_int_or(options->groups, 1);
    TL_TRY(keep(&conv->stride, options->stride, "stride", conv->rank, 1));
    TL_TRY(keep(&conv->padding, options->padding, "padding", conv->rank, 0));
    TL_TRY(keep(&conv->dilation, options->dilation, "dilation", conv->rank, 1));
    return keep(&conv->output_padding, options->output_padding, "output_padding", conv->rank, 0);
}

static tl_module *conv_layer(conv_settings conv, int64_t inputs, int64_t outputs,
                             tl_ints kernel_size, bool bias, const tl_conv_options *options)
{
    axis_list kernel;
    if (keep_sizes(&kernel, kernel_size, "kernel_size", conv.rank) ||
        keep_conv_options(&conv, options ? options : &(tl_conv_options){0}))
        return NULL;
    if (conv.groups < 1 || inputs % conv.groups || outputs % conv.groups)
        return tl_fail_null(TL_ERR_ARGUMENT,
                            "groups=%" PRId64 " must be positive, and divide in_channels=%" PRId64
                            " and out_channels=%" PRId64,
                            conv.groups, inputs, outputs);
    int64_t shape[2 + MAX_AXES] = {conv.is_transposed ? inputs : outputs,
                                   (conv.is_transposed ? outputs : inputs) / conv.groups};
    memcpy(shape + 2, kernel.values, (size_t)conv.rank * sizeof *shape);
    return weighted_layer((tl_module_parts){run_conv}, &conv, sizeof conv,
                          (tl_ints){shape, 2 + conv.rank}, outputs, bias);
}

tl_module *tl_nn_conv1d(int64_t in_channels, int64_t out_channels, tl_ints kernel_size, bool bias,
                        const tl_conv_options *options)
{
    TL_OPERATOR("nn_conv1d");
    conv_settings conv = {tl_conv1d, .rank = 1};
    return TL_RESULT(conv_layer(conv, in_channels, out_channels, kernel_size, bias, options));
}

tl_module *tl_nn_conv2d(int64_t in_channels, int64_t out_channels, tl_ints kernel_size, bool bias,
                        const tl_conv_options *options)
{
    TL_OPERATOR("nn_conv2d");
    conv_settings conv = {tl_conv2d, .rank = 2};
    return TL_RESULT(conv_layer(conv, in_channels, out_channels, kernel_size, bias, options));
}

tl_module *tl_nn_conv3d(int64_t in_channels, int64_t out_channels, tl_ints kernel_size, bool bias,
                        const tl_conv_options *options)
{
    TL_OPERATOR("nn_conv3d");
    conv_settings conv = {tl_conv3d, .rank = 3};
    return TL_RESULT(conv_layer(conv, in_channels, out_channels, kernel_size, bias, options));
}

tl_module *tl_nn_conv_transpose1d(int64_t in_channels, int64_t out_channels, tl_ints kernel_size,
                                  bool bias, const tl_conv_options *options)
{
    TL_OPERATOR("nn_conv_transpose1d");
    conv_settings conv = {tl_conv_transpose1d, .rank = 1, .is_transposed = true};
    return TL_RESULT(conv_layer(conv, in_channels, out_channels, kernel_size, bias, options));
}

tl_module *tl_nn_conv_transpose2d(int64_t in_channels, int64_t out_channels, tl_ints kernel_size,
                                  bool bias, const tl_conv_options *options)
{
    TL_OPERATOR("nn_conv_transpose2d");
    conv_settings conv = {tl_conv_transpose2d, .rank = 2, .is_transposed = true};
    return TL_RESULT(conv_layer(conv, in_channels, out_channels, kernel_size, bias, options));
}

tl_module *tl_nn_conv_transpose3d(int64_t in_channels, int64_t out_channels, tl_ints kernel_size,
                                  bool bias, const tl_conv_options *options)
{
    TL_OPERATOR("nn_conv_transpose3d");
    conv_settings conv = {tl_conv_transpose3d, .rank = 3, .is_transposed = true};
    return TL_RESULT(conv_layer(conv, in_channels, out_channels, kernel_size, bias, options));
}

static tl_tensor *run_batch_norm(tl_module *self, tl_tensor *input, void *data)
{
    enum { WEIGHT, BIAS, MEAN, VARIANCE, BATCHES };
    const tl_batch_norm_options *options = data;
    tl_tensor *mean = tl_layer_tensor(self, MEAN), *variance = tl_layer_tensor(self, VARIANCE);
    tl_tensor *weight = tl_layer_tensor(self, WEIGHT), *bias = tl_layer_tensor(self, BIAS);
    double momentum = tl_real_or(options->momentum, 0.1), eps = tl_real_or(options->eps, 1e-5);
    return self->is_training
               ? tl_counted_batch_norm(input, mean, variance, tl_layer_tensor(self, BATCHES),
                                       weight, bias, momentum, eps)
               : tl_batch_norm(input, mean, variance, weight, bias, false, momentum, eps);
}

tl_module *tl_nn_batch_norm(int64_t channels, const tl_batch_norm_options *options)
{
    TL_OPERATOR("nn_batch_norm");
    tl_ints shape = TL_INTS(channels);
    tl_tensor *batches = tl_zeros(TL_NO_INTS, &(tl_tensor_options){.dtype = TL_I64});
    tl_module_parts parts = {
        run_batch_norm,
        .parameters =
            TL_NAMED_TENSORS({"weight", tl_ones(shape, NULL)}, {"bias", tl_zeros(shape, NULL)}),
        .buffers = TL_NAMED_TENSORS({"running_mean", tl_zeros(shape, NULL)},
                                    {"running_var", tl_ones(shape, NULL)},
                                    {"num_batches_tracked", batches}),
    };
    tl_batch_norm_options kept = options ? *options : (tl_batch_norm_options){0};
    return TL_RESULT(tl_layer_new(parts, &kept, sizeof kept));
}

typedef struct {
    int rank;
    tl_tensor *(*run)(tl_tensor *, tl_ints, const tl_pool_options *);
    axis_list kernel, stride, padding, dilation;
    tl_pool_options options; /* whose lists are not to be used */
} pool_settings;

static tl_tensor *run_pool(tl_module *self, tl_tensor *input, void *data)
{
    const pool_settings *pool = data;
    tl_pool_options options = pool->options;
    options.stride = ints(&pool->stride);
    options.padding = ints(&pool->padding);
    options.dilation = ints(&pool->dilation);
    return pool->run(input, ints(&pool->kernel), &options);
}

static tl_module *pool_layer(pool_settings pool, tl_ints kernel_size,
                             const tl_pool_options *options)
{
    if (options)
        pool.options = *options;
    if (keep_sizes(&pool.kernel, kernel_size, "kernel_size", pool.rank) ||
        keep(&pool.stride, pool.options.stride, "stride", pool.rank, 1) ||
        keep(&pool.padding, pool.options.padding, "padding", pool.rank, 0) ||
        keep(&pool.dilation, pool.options.dilation, "dilation", pool.rank, 1))
        return NULL;
    return tl_layer_new((tl_module_parts){run_pool}, &pool, sizeof pool);
}

tl_module *tl_nn_max_pool1d(tl_ints kernel_size, const tl_pool_options *options)
{
    TL_OPERATOR("nn_max_pool1d");
    pool_settings pool = {.rank = 1, .run = tl_max_pool1d};
    return TL_RESULT(pool_layer(pool, kernel_size, options));
}

tl_module *tl_nn_max_pool2d(tl_ints kernel_size, const tl_pool_options *options)
{
    TL_OPERATOR("nn_max_pool2d");
    pool_settings pool = {.rank = 2, .run = tl_max_pool2d};
    return TL_RESULT(pool_layer(pool, kernel_size, options));
}

tl_module *tl_nn_max_pool3d(tl_ints kernel_size, const tl_pool_options *options)
{
    TL_OPERATOR("nn_max_pool3d");
    pool_settings pool = {.rank = 3, .run = tl_max_pool3d};
    return TL_RESULT(pool_layer(pool, kernel_size, options));
}

tl_module *tl_nn_avg_pool1d(tl_ints kernel_size, const tl_pool_options *options)
{
    TL_OPERATOR("nn_avg_pool1d");
    pool_settings pool = {.rank = 1, .run = tl_avg_pool1d};
    return TL_RESULT(pool_layer(pool, kernel_size, options));
}

tl_module *tl_nn_avg_pool2d(tl_ints kernel_size, const tl_pool_options *options)
{
    TL_OPERATOR("nn_avg_pool2d");
    pool_settings pool = {.rank = 2, .run = tl_avg_pool2d};
    return TL_RESULT(pool_layer(pool, kernel_size, options));
}

tl_module *tl_nn_avg_pool3d(tl_ints kernel_size, const tl_pool_options *options)
{
    TL_OPERATOR("nn_avg_pool3d");
    pool_settings pool = {.rank = 3, .run = tl_avg_pool3d};
    return TL_RESULT(pool_layer(pool, kernel_size, options));
}

typedef struct {
    tl_tensor *(*pool)(tl_tensor *, tl_ints);
    int rank;
    axis_list output_size;
} adaptive_settings;

static tl_tensor *run_adaptive(tl_module *self, tl_tensor *input, void *data)
{
    const adaptive_settings *adaptive = data;
    return adaptive->pool(input, ints(&adaptive->output_size));
}

static tl_module *adaptive_layer(adaptive_settings adaptive, tl_ints output_size)
{
    if (keep_sizes(&adaptive.output_size, output_size, "output_size", adaptive.rank))
        return NULL;
    return tl_layer_new((tl_module_parts){run_adaptive}, &adaptive, sizeof adaptive);
}

tl_module *tl_nn_adaptive_avg_pool1d(tl_ints output_size)
{
    TL_OPERATOR("nn_adaptive_avg_pool1d");
    return TL_RESULT(adaptive_layer((adaptive_settings){tl_adaptive_avg_pool1d, 1}, output_size));
}

tl_module *tl_nn_adaptive_avg_pool2d(tl_ints output_size)
{
    TL_OPERATOR("nn_adaptive_avg_pool2d");
    return TL_RESULT(adaptive_layer((adaptive_settings){tl_adaptive_avg_pool2d, 2}, output_size));
}

tl_module *tl_nn_adaptive_avg_pool3d(tl_ints output_size)
{
    TL_OPERATOR("nn_adaptive_avg_pool3d");
    return TL_RESULT(adaptive_layer((adaptive_settings){tl_adaptive_avg_pool3d, 3}, output_size));
}

static tl_tensor *run_dropout(tl_module *self, tl_tensor *input, void *data)
{
    return tl_dropout(input, *(const double *)data, self->is_training);
}

tl_module *tl_nn_dropout(double p)
{
    TL_OPERATOR("nn_dropout");
    if (!(p >= 0 && p <= 1))
        return tl_fail_null(TL_ERR_VALUE, "p is a probability, from 0 to 1, but got %g", p);
    return TL_RESULT(tl_layer_new((tl_module_parts){run_dropout}, &p, sizeof p));
}

static tl_tensor *run_leaky_relu(tl_module *self, tl_tensor *input, void *data)
{
    return tl_leaky_relu(input, *(const double *)data);
}

tl_module *tl_nn_leaky_relu(double negative_slope)
{
    TL_OPERATOR("nn_leaky_relu");
    tl_module_parts parts = {run_leaky_relu};
    return TL_RESULT(tl_layer_new(parts, &negative_slope, sizeof negative_slope));
}

typedef tl_tensor *unary_function(tl_tensor *input);

static tl_tensor *run_function(tl_module *self, tl_tensor *input, void *data)
{
    unary_function *const *function = data;
    return (*function)(input);
}

tl_module *tl_nn_function(unary_function *function)
{
    TL_OPERATOR("nn_function");
    if (!function)
        return tl_fail_null(TL_ERR_TYPE, "function is NULL");
    return TL_RESULT(tl_layer_new((tl_module_parts){run_function}, &function, sizeof function));
}

tl_module *tl_nn_relu(void)
{
    return tl_nn_function(tl_relu);
}

static tl_tensor *flatten_samples(tl_tensor *input)
{
    return tl_flatten(input, 1, -1);
}

tl_module *tl_nn_flatten(void)
{
    return tl_nn_function(flatten_samples);
}
