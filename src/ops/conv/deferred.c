#include "ops/conv/deferred.h"

#include <pthread.h>
#include <stdio.h>

#include "autograd/flops.h"
#include "device/diagnostics/profile.h"
#include "device/launch/channels_last.h"
#include "ops/common/image.h"
#include "tensor/pending.h"

/* A recipe's inputs are the kernel's, which follow its one output. */
enum { X, WEIGHT, BIAS, NORM, MEAN = NORM + 2, RESIDUAL = NORM + 4, INPUT_COUNT };

_Static_assert(1 + NORM == TL_CONV_NORM_WEIGHT && 1 + RESIDUAL == TL_CONV_RESIDUAL,
               "a recipe has the kernel's inputs");

enum {
    MIN_RESTING_CHANNELS = 8,
    PREFETCHED_BYTES = 512, /* after which the hardware takes over */
    /* With fewer of both, separate kernels cost less than deferring. */
    MIN_RESULTS = 2048,
    MIN_PRODUCTS = 1 << 17,
};

/* The last step of a recipe, and a storage's `fusion_hints`, which are learned for good.
 *
 * Fusing bets that nobody reads the result before that step. If somebody does, the convolution runs
 * twice, so the step's bit is set, and later calls with these weights stop there. A result that is
 * dropped unread is never computed. That would fool a timing loop, so it ends deferring them. */
typedef enum { AFTER_CONV = 1, AFTER_NORM = 2, AFTER_ADD = 4, WAS_DROPPED = 8 } stage;

typedef struct {
    tl_inference_conv kernel;
    tl_storage *weights;   /* which the recipe holds as an input */
    tl_attribution caller; /* of the convolution */
    stage stage;
    bool is_linear;
    /* These change while the recipe is open or is being computed. */
    bool rests, is_extended, is_used;
} conv_call;

static const struct {
    tl_map_function function;
    const char *name;
} activations[] = {
    {TL_MAP_COUNT, ""},
    {TL_MAP_RELU, "+relu"},
    {TL_MAP_HARDTANH, "+hardtanh"},
    {TL_MAP_LEAKY_RELU, "+leaky_relu"},
    {TL_MAP_HARDSWISH, "+hardswish"},
    {TL_MAP_SILU, "+silu"},
    {TL_MAP_GELU, "+gelu"},
};

/* Its row in that table, or 0. */
static int find_activation(tl_map_function function)
{
    for (int i = 1; i < TL_COUNT_OF(activations); i++)
        if (activations[i].function == function)
            return i;
    return 0;
}

/* For the profiler: [linear, or the rank][has a norm][has a residual][activation]. */
static char names[1 + TL_CONV_AXES][2][2][TL_COUNT_OF(activations)][40];

static void write_names(void)
{
    static const char *const operators[] = {"linear", "conv1d", "conv2d", "conv3d"};
    for (int i = 0; i < TL_COUNT_OF(operators); i++)
        for (int steps = 0; steps < 4; steps++)
            for (int k = 0; k < TL_COUNT_OF(activations); k++)
                snprintf(names[i][steps / 2][steps % 2][k], sizeof names[0][0][0][0], "%s%s%s%s",
                         operators[i], steps / 2 ? "+batch_norm" : "", steps % 2 ? "+add" : "",
                         activations[k].name);
}

static tl_attribution attribution_of(const conv_call *call, tl_tensor *const *in)
{
    if (call->stage == AFTER_CONV && !call->kernel.activates && call->caller.name)
        return call->caller;
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, write_names);
    int activation = call->kernel.activates ? find_activation(call->kernel.activation.function) : 0;
    return (tl_attribution){names[call->is_linear ? 0 : call->kernel.conv.rank][in[MEAN] != TL_NONE]
                                 [in[RESIDUAL] != TL_NONE][activation],
                            call->caller.origin, call->caller.span};
}

/* Row-major [..., channels] as one channels-last image. */
static tl_tensor *rows_as_volume(const tl_tensor *rows)
{
    int64_t channels = rows->layout.shape[rows->layout.ndim - 1], all = rows->numel;
    return tl_alias(rows, &(tl_layout){.ndim = 5,
                                       .offset = rows->layout.offset,
                                       .shape = {1, channels, 1, 1, all / channels},
                                       .strides = {all, 1, all, all, channels}});
}

static tl_tensor *as_volume(const conv_call *call, tl_tensor *image)
{
    return call->is_linear && image != TL_NONE ? rows_as_volume(image) : tl_as_volume(image);
}

static tl_status run_chain(tl_tensor *y, tl_tensor *const *in, const conv_call *call)
{
    if (call->rests)
        TL_TRY(tl_rest_channels_last(y));
    tl_tensor *inputs[INPUT_COUNT], *output = as_volume(call, y);
    memcpy(inputs, in, sizeof inputs);
    inputs[X] = as_volume(call, in[X]);
    inputs[WEIGHT] = tl_as_volume(in[WEIGHT]);
    inputs[RESIDUAL] = as_volume(call, in[RESIDUAL]);
    tl_attribution outer = tl_swap_attribution(attribution_of(call, in));
    tl_status status = tl_launch(TL_KERNEL_CONV_FORWARD, y->dtype, TL_TENSORS(output),
                                 (tl_tensors){inputs, INPUT_COUNT}, &call->kernel);
    tl_swap_attribution(outer);
    return status;
}

static tl_status compute_conv(tl_tensor *output, tl_tensors inputs, const void *params)
{
    conv_call *call = (conv_call *)params;
    call->is_used = true;
    if (call->is_extended)
        atomic_fetch_or(&call->weights->fusion_hints, (unsigned char)call->stage);
    return run_chain(output, inputs.items, call);
}

static void finalize_call(const void *params)
{
    const conv_call *call = params;
    if (!call->is_used)
        atomic_fetch_or(&call->weights->fusion_hints, WAS_DROPPED);
}

static tl_tensor *defer_chain(tl_tensor *y, tl_tensor *const *in, const conv_call *call)
{
    tl_pending_spec spec = {compute_conv, {in, INPUT_COUNT}, call,
                            sizeof *call, finalize_call,     .expires = true};
    tl_attribution outer = tl_swap_attribution(attribution_of(call, in));
    y = tl_defer(y, &spec);
    tl_swap_attribution(outer);
    return y;
}

/* Nothing can wait on exposed memory. */
static tl_tensor *unexposed(tl_tensor *tensor)
{
    if (!tl_exists(tensor) || !tl_is_exposed(tensor->storage))
        return tensor;
    tl_tensor *copy = tl_new_like(tensor, tensor->dtype);
    return tl_copy_values(copy, tensor) ? NULL : copy;
}

static tl_status materialise_all(tl_tensors tensors)
{
    for (int i = 0; i < tensors.count; i++)
        if (tensors.items[i] != TL_NONE)
            TL_TRY(tensors.items[i] ? tl_materialise(tensors.items[i]) : tl_failure());
    return TL_OK;
}

/* Deterministic mode, a preferred algorithm and the refusal of oneDNN must hold when the kernel
 * runs, so it runs at once. */
bool tl_is_inference_conv(tl_tensor *x, tl_tensor *w, tl_tensor *bias)
{
    return x->storage->device == &tl_cpu_device && (x->dtype == TL_F32 || x->dtype == TL_F64) &&
           x->numel > 0 && w->numel > 0 && !tl_would_record(TL_TENSORS(x, w, bias)) &&
           tl_is_fusion_enabled() && !tl_is_deterministic() && !*tl_preferred_conv_algorithm() &&
           tl_is_onednn_enabled();
}

static tl_tensor *start_chain(tl_tensor *y, tl_tensor *x, tl_tensor *w, tl_tensor *bias,
                              const tl_conv *conv, bool is_linear)
{
    if (!y || materialise_all(TL_TENSORS(x, w, bias)) || tl_expire_pending())
        return NULL;
    const char *product = bias == TL_NONE ? "mm" : "addmm";
    tl_count_flops(is_linear ? product : "convolution", 2 * tl_conv_products(conv));
    conv_call call = {{*conv}, w->storage, tl_current_attribution(), AFTER_CONV, is_linear};
    tl_tensor *in[INPUT_COUNT] = {x, w, bias, TL_NONE, TL_NONE, TL_NONE, TL_NONE, TL_NONE};
    bool is_small = y->numel < MIN_RESULTS && tl_conv_products(conv) < MIN_PRODUCTS;
    if (is_small || w->storage->fusion_hints & WAS_DROPPED || tl_is_exposed(w->storage) ||
        (tl_is_exposed(x->storage) && x->numel > y->numel / 2))
        return tl_result_if_ok(run_chain(y, in, &call), y);
    /* A network's input is small beside the first layer's result, and so cheap to copy. */
    in[X] = unexposed(x);
    y = defer_chain(y, in, &call);
    tl_profile_pending(y ? y->storage : NULL);
    return y;
}

tl_tensor *tl_defer_conv(tl_tensor *y, tl_tensor *x, tl_tensor *w, tl_tensor *bias,
                         const tl_conv *conv)
{
    return y && y->numel == 0 ? y : start_chain(y, x, w, bias, conv, false);
}

static bool is_row_major(const tl_tensor *tensor)
{
    tl_order order = tl_row_major_order();
    return tl_is_dense_in_order(&tensor->layout, &order);
}

tl_tensor *tl_defer_linear(tl_tensor *x, tl_tensor *w, tl_tensor *bias)
{
    int64_t outputs = w->layout.shape[0], inputs = w->layout.shape[1];
    if ((double)x->numel * (double)outputs < MIN_PRODUCTS || x->dtype != TL_F32 ||
        !tl_is_inference_conv(x, w, bias) || !is_row_major(x) ||
        w->storage->device != &tl_cpu_device || tl_is_exposed(w->storage))
        return TL_NONE;
    if (bias != TL_NONE && (bias->storage->device != &tl_cpu_device ||
                            !tl_ints_equal(tl_shape_of(bias), TL_INTS(outputs))))
        return TL_NONE;
    int64_t rows = x->numel / inputs;
    tl_conv conv = {.rank = 1,
                    .batch = 1,
                    .groups = 1,
                    .in_channels = inputs,
                    .out_channels = outputs,
                    .input = {1, 1, rows},
                    .kernel = {1, 1, 1},
                    .output = {1, 1, rows},
                    .stride = {1, 1, 1},
                    .dilation = {1, 1, 1}};
    tl_dims shape = tl_dims_of(tl_shape_of(x));
    shape.values[shape.count - 1] = outputs;
    tl_tensor *y = tl_new_unallocated(&tl_cpu_device, x->dtype, tl_dims_ints(&shape), NULL);
    return start_chain(y, x, w, bias, &conv, true);
}

/* An open recipe, and the longer one that is being made from it. */
typedef struct {
    tl_recipe recipe;
    conv_call *before, call;
    tl_tensor *in[INPUT_COUNT];
} chain;

/* False unless `input` is a recipe that ends at one of `stages`. */
static bool open_chain(chain *c, const tl_tensor *input, unsigned stages)
{
    if (!tl_open_recipe(&c->recipe, input, compute_conv))
        return false;
    c->before = (conv_call *)tl_recipe_params(&c->recipe);
    if (!(c->before->stage & stages)) {
        tl_close_recipe(&c->recipe);
        return false;
    }
    c->call = *c->before;
    c->call.is_extended = c->call.is_used = false;
    for (int i = 0; i < INPUT_COUNT; i++)
        c->in[i] = tl_recipe_input(&c->recipe, i);
    return true;
}

static bool is_chain(const tl_tensor *input, unsigned stages)
{
    chain c;
    if (!open_chain(&c, input, stages))
        return false;
    tl_close_recipe(&c.recipe);
    return true;
}

static bool fits_linear(const chain *c, const tl_tensor *output)
{
    return is_row_major(output) && (c->in[RESIDUAL] == TL_NONE || is_row_major(c->in[RESIDUAL])) &&
           (c->in[MEAN] == TL_NONE || output->layout.ndim == 2);
}

/* Gives `output`, which may be `input`, the longer recipe's result, and closes the chain. */
static tl_status finish_chain(chain *c, tl_tensor *output, const tl_tensor *input)
{
    bool is_in_place = output == input;
    if ((!is_in_place && c->call.weights->fusion_hints & c->before->stage) ||
        (c->call.is_linear && !fits_linear(c, output))) {
        tl_close_recipe(&c->recipe);
        return TL_ERR_UNSUPPORTED;
    }
    tl_tensor *values = is_in_place ? tl_unallocated_as(input) : output;
    if (values && c->call.kernel.activates)
        values = tl_result_if_ok(run_chain(values, c->in, &c->call), values);
    else if (values)
        values = defer_chain(values, c->in, &c->call);
    c->before->is_used = true;
    c->before->is_extended |= values != NULL;
    if (values && is_in_place)
        tl_replace_result(&c->recipe, values);
    tl_close_recipe(&c->recipe);
    tl_profile_pending(values && !c->call.kernel.activates ? output->storage : NULL);
    return tl_status_of(values);
}

/* It is short, seldom in cache, and read just before the threads are given their work. */
static tl_status prefetch_vector(const tl_tensor *vector)
{
    void *first;
    if (vector == TL_NONE || vector->layout.strides[0] != 1)
        return TL_OK;
    TL_TRY(tl_access_elements(vector, TL_ACCESS_READ, &first));
    int64_t bytes =
        tl_imin(vector->numel * (int64_t)tl_dtype_size(vector->dtype), PREFETCHED_BYTES);
    for (int64_t at = 0; at < bytes; at += TL_BUFFER_ALIGNMENT)
        __builtin_prefetch((const char *)first + at);
    return TL_OK;
}

tl_status tl_fuse_norm_with_conv(tl_tensor *y, tl_tensor *x, tl_tensors norm, double eps)
{
    if (!is_chain(x, AFTER_CONV))
        return TL_ERR_UNSUPPORTED;
    tl_tensor *vectors[RESIDUAL - NORM];
    for (int i = 0; i < norm.count; i++)
        vectors[i] = unexposed(norm.items[i]);
    TL_TRY(materialise_all((tl_tensors){vectors, norm.count}));
    for (int i = 0; i < norm.count; i++)
        TL_TRY(prefetch_vector(vectors[i]));
    chain c;
    if (!open_chain(&c, x, AFTER_CONV))
        return TL_ERR_UNSUPPORTED;
    memcpy(c.in + NORM, vectors, sizeof vectors);
    c.call.kernel.eps = eps;
    c.call.stage = AFTER_NORM;
    /* The input rests too, so that the bits are the same whether or not it is computed apart. */
    c.call.rests = c.before->rests = !c.call.is_linear && tl_size(x, 1) >= MIN_RESTING_CHANNELS;
    return finish_chain(&c, y, x);
}

static tl_status add_residual(tl_tensor *output, tl_tensor *input, tl_tensor *residual)
{
    if (residual->dtype != input->dtype || residual->storage->device != &tl_cpu_device ||
        !tl_ints_equal(tl_shape_of(residual), tl_shape_of(input)) ||
        !is_chain(input, AFTER_CONV | AFTER_NORM))
        return TL_ERR_UNSUPPORTED;
    TL_TRY(tl_materialise(residual));
    chain c;
    if (!open_chain(&c, input, AFTER_CONV | AFTER_NORM))
        return TL_ERR_UNSUPPORTED;
    c.in[RESIDUAL] = residual;
    c.call.stage = AFTER_ADD;
    return finish_chain(&c, output, input);
}

tl_status tl_fuse_map_with_conv(tl_tensor *output, tl_tensors operands, const tl_map_params *map)
{
    tl_tensor *first = operands.items[0];
    chain c;
    if (operands.count == 1) {
        if (!find_activation(map->function) ||
            !open_chain(&c, first, AFTER_CONV | AFTER_NORM | AFTER_ADD))
            return TL_ERR_UNSUPPORTED;
        c.call.kernel.activates = true;
        c.call.kernel.activation = *map;
        return finish_chain(&c, output, first);
    }
    if (map->function != TL_MAP_ADD && !(map->function == TL_MAP_ADD_SCALED && map->a == 1))
        return TL_ERR_UNSUPPORTED;
    tl_status status = add_residual(output, first, operands.items[1]);
    return status == TL_ERR_UNSUPPORTED && output != first
               ? add_residual(output, operands.items[1], first)
               : status;
}
