#include "support/scattered.h"

#include <stdio.h>

#include "support/walk.h"

static uint64_t state = 1;

void restart_choices(uint64_t number)
{
    state = number * 0x9E3779B97F4A7C15u;
}

int64_t any_between(int64_t low, int64_t high)
{
    state = state * 6364136223846793005u + 1442695040888963407u;
    return low + (int64_t)((state >> 24) % (uint64_t)(high - low + 1));
}

bool one_time_in(int count)
{
    return any_between(1, count) == 1;
}

tl_dtype any_dtype(void)
{
    return (tl_dtype)any_between(TL_BOOL, TL_U32);
}

tl_dims any_shape(void)
{
    static const int64_t sizes[] = {1,  2,  3,  4,  7,  8,   9,   16,   17,
                                    31, 33, 49, 64, 70, 130, 257, 1100, 5000};
    int64_t room = one_time_in(25) ? usual_or_small(150000, 6000) : usual_or_small(6000, 500);
    tl_dims shape = {.count = (int)any_between(1, 4)};
    for (int d = 0; d < shape.count; d++) {
        shape.values[d] = tl_imin(sizes[any_between(0, TL_COUNT_OF(sizes) - 1)], room);
        room /= shape.values[d];
    }
    int d = (int)any_between(0, shape.count - 1);
    int64_t first = shape.values[0];
    shape.values[0] = shape.values[d];
    shape.values[d] = first;
    return shape;
}

static void *element_of(const tl_tensor *tensor, int64_t position)
{
    int64_t offset = 0;
    for (int d = tensor->layout.ndim - 1; d >= 0; position /= tensor->layout.shape[d--])
        offset += position % tensor->layout.shape[d] * tensor->layout.strides[d];
    return (char *)tl_data(tensor) + offset * (int64_t)tl_dtype_size(tensor->dtype);
}

layout_kind any_layout_kind(bool is_output)
{
    int64_t roll = any_between(0, is_output ? 6 : 7);
    return roll < 6 ? (layout_kind)(roll % 2) : roll == 6 ? SCRAMBLED : REPEATING;
}

static tl_order any_order(int ndim)
{
    tl_order order = tl_row_major_order();
    for (int i = 0; i < ndim; i++) {
        int64_t other = any_between(0, i);
        order.dims[i] = order.dims[other];
        order.dims[other] = (int8_t)i;
    }
    return order;
}

tl_layout any_layout(tl_ints shape, layout_kind kind, int64_t *extent)
{
    bool is_free = kind == SCRAMBLED || kind == REPEATING;
    bool is_permuted = is_free && one_time_in(2), is_ragged = is_free && one_time_in(2);
    tl_order order = is_permuted ? any_order(shape.count)
                     : kind == CHANNELS_INNERMOST && shape.count > 2
                         ? tl_channels_last_order(shape.count)
                         : tl_row_major_order();
    tl_layout layout = {.ndim = shape.count};
    *extent = 1;
    for (int i = shape.count - 1; i >= 0; i--) {
        int d = order.dims[i];
        layout.shape[d] = shape.values[d];
        if (kind == REPEATING && one_time_in(3))
            continue;
        int64_t stride = *extent + (is_ragged && one_time_in(2) ? any_between(1, 3) : 0);
        bool is_reversed = is_ragged && one_time_in(4);
        layout.strides[d] = is_reversed ? -stride : stride;
        layout.offset += is_reversed ? (shape.values[d] - 1) * stride : 0;
        *extent += (shape.values[d] - 1) * stride;
    }
    return layout;
}

tl_tensor *refilled(tl_tensor *tensor, int64_t low, int64_t high, double divisor)
{
    const tl_layout *layout = &tensor->layout;
    char *data = tl_data(tensor);
    int64_t size = (int64_t)tl_dtype_size(tensor->dtype);
    walk at = walk_over((tl_ints){layout->shape, layout->ndim}, layout->strides);
    for (; at.position < tensor->numel; step(&at))
        tl_store_real(data + at.offset * size, tensor->dtype,
                      (double)any_between(low, high) / divisor);
    return tensor;
}

tl_tensor *scattered(tl_dtype dtype, tl_ints shape)
{
    int64_t extent;
    tl_layout layout = any_layout(shape, SCRAMBLED, &extent);
    tl_tensor *memory = tl_new_tensor(&tl_cpu_device, dtype, TL_INTS(extent), NULL);
    assert_made(memory);
    memset(tl_data(memory), 0xFF, (size_t)extent * tl_dtype_size(dtype));
    tl_tensor *tensor = tl_alias(memory, &layout);
    assert_made(tensor);
    return dtype == TL_BOOL ? refilled(tensor, 0, 1, 1) : refilled(tensor, -4000, 4000, 1000);
}

tl_tensor *scattered_within(tl_dtype dtype, tl_ints shape)
{
    if (one_time_in(2))
        return scattered(dtype, shape);
    int dropped = one_time_in(2) ? 0 : (int)any_between(0, shape.count);
    tl_dims smaller = {.count = shape.count - dropped};
    for (int d = 0; d < smaller.count; d++)
        smaller.values[d] = one_time_in(2) ? 1 : shape.values[d + dropped];
    return scattered(dtype, tl_dims_ints(&smaller));
}

void sprinkle(tl_tensor *tensor, double value, int64_t count)
{
    for (; count > 0; count--)
        tl_store_real(element_of(tensor, any_between(0, tensor->numel - 1)), tensor->dtype, value);
}

void plant(tl_tensor *tensor, double value)
{
    sprinkle(tensor, value, any_between(1, 3));
}

bool use_isa(int index)
{
    const char *names = tl_available_isas();
    char name[32];
    bool is_wanted = index == 0 || !is_small_run();
    for (int length; is_wanted && sscanf(names, "%31s%n", name, &length) == 1; names += length) {
        if (index-- == 0) {
            assert_ok(tl_set_isa(name));
            return true;
        }
    }
    use_isa(0);
    return false;
}

bool use_tuned_isa(int index)
{
    bool exists = use_isa(index) && strcmp(tl_isa(), "reference") != 0; /* which comes last */
    if (!exists)
        use_isa(0);
    return exists;
}

tl_status launch_reference(tl_kernel_id id, tl_dtype dtype, tl_tensors outputs, tl_tensors inputs,
                           const void *params)
{
    const char *isa = tl_isa();
    assert_ok(tl_set_isa("reference"));
    tl_status status = tl_launch(id, dtype, outputs, inputs, params);
    assert_ok(tl_set_isa(isa));
    return status;
}

/* The same layout, over a copy of the whole storage. */
static tl_tensor *twin_of(const tl_tensor *tensor)
{
    int64_t extent = (int64_t)(tensor->storage->bytes / tl_dtype_size(tensor->dtype));
    tl_tensor *memory =
        tl_from_values(tl_data(tl_storage_bytes(tensor)), tensor->dtype, TL_INTS(extent));
    assert_made(memory);
    return tl_alias(memory, &tensor->layout);
}

static bool same_storage_bytes(const tl_tensor *a, const tl_tensor *b)
{
    return memcmp(tl_data(tl_storage_bytes(a)), tl_data(tl_storage_bytes(b)), a->storage->bytes) ==
           0;
}

/* Runs the call into twins of its outputs. An input that is an output is that twin too. */
static void run_into(tl_tensor **twins, tl_kernel_id id, tl_dtype dtype, tl_tensors outputs,
                     tl_tensors inputs, const void *params, int threads)
{
    tl_tensor *sources[TL_MAX_KERNEL_ARRAYS];
    for (int i = 0; i < inputs.count; i++)
        sources[i] = inputs.items[i];
    for (int k = 0; k < outputs.count; k++) {
        twins[k] = outputs.items[k] == TL_NONE ? TL_NONE : twin_of(outputs.items[k]);
        for (int i = 0; i < inputs.count; i++)
            sources[i] = sources[i] == outputs.items[k] ? twins[k] : sources[i];
    }
    int usual_threads = tl_num_threads();
    assert_ok(tl_set_num_threads(threads));
    assert_ok(tl_launch(id, dtype, (tl_tensors){twins, outputs.count},
                        (tl_tensors){sources, inputs.count}, params));
    assert_ok(tl_set_num_threads(usual_threads));
}

void check_matches_reference(const char *file, int line, tl_kernel_id id, tl_dtype dtype,
                             tl_tensors outputs, tl_tensors inputs, const void *params,
                             double tolerance)
{
    tl_tensor *expected[TL_MAX_KERNEL_ARRAYS], *actual[TL_MAX_KERNEL_ARRAYS],
        *threaded[TL_MAX_KERNEL_ARRAYS];
    assert_ok(tl_set_isa("reference"));
    run_into(expected, id, dtype, outputs, inputs, params, 1);
    for (int isa = 0; use_tuned_isa(isa); isa++) {
        run_into(actual, id, dtype, outputs, inputs, params, 1);
        run_into(threaded, id, dtype, outputs, inputs, params, 3);
        assert_ok(tl_set_isa("reference"));
        for (int k = 0; k < outputs.count; k++) {
            if (expected[k] == TL_NONE)
                continue;
            check_close(actual[k], expected[k], tolerance, file, line);
            bool ignores_threads = same_storage_bytes(actual[k], threaded[k]);
            if (tl_is_floating(actual[k]->dtype)) /* integers must have the same bits already */
                assert_ok(tl_copy_values(actual[k], expected[k]));
            bool spares_gaps = same_storage_bytes(actual[k], expected[k]);
            if (!ignores_threads || !spares_gaps) {
                print_error("output %d %s\n", k,
                            spares_gaps ? "depends on the threads"
                                        : "has wrong bits, in or between its elements");
                _fail(file, line);
            }
        }
    }
}
