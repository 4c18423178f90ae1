#include "support/images.h"

#include <stdio.h>

static uint64_t draws;

void seed_draws(uint64_t seed)
{
    draws = seed * 0xD1342543DE82EF95u;
}

int64_t draw_between(int64_t low, int64_t high)
{
    draws = draws * 6364136223846793005u + 1442695040888963407u;
    return low + (int64_t)(draws >> 33) % (high - low + 1);
}

image_layout draw_layout(bool is_output)
{
    int64_t roll = draw_between(0, is_output ? 6 : 7);
    return roll < 6 ? (image_layout)(roll % 2) : roll == 6 ? SCRAMBLED : REPEATING;
}

static tl_order draw_order(int ndim, image_layout layout)
{
    tl_order order = layout == CHANNELS_INNERMOST && ndim > 2 ? tl_channels_last_order(ndim)
                                                              : tl_row_major_order();
    for (int i = ndim - 1; i > 0 && layout >= SCRAMBLED; i--) {
        int64_t other = draw_between(0, i);
        int8_t dim = order.dims[i];
        order.dims[i] = order.dims[other];
        order.dims[other] = dim;
    }
    return order;
}

tl_tensor *draw_image(tl_dtype dtype, tl_ints shape, image_layout layout, double centre)
{
    tl_layout view = {shape.count};
    tl_order order = draw_order(shape.count, layout);
    int64_t extent = 1;
    for (int i = shape.count - 1; i >= 0; i--) {
        int dim = order.dims[i];
        int64_t twist = layout >= SCRAMBLED ? draw_between(0, 5) : 0, size = shape.values[dim];
        view.shape[dim] = size;
        view.strides[dim] = twist == 1 ? -extent : twist >= 4 && layout == REPEATING ? 0 : extent;
        view.offset += twist == 1 ? (size - 1) * extent : 0;
        view.strides[dim] *= twist == 2 ? 2 : 1;
        extent *= twist == 2 ? 2 * size : twist == 3 ? size + 1 : size;
    }
    tl_tensor *memory = tl_new_tensor(&tl_cpu_device, dtype, TL_INTS(extent), NULL);
    assert_made(memory);
    char *element = tl_data(memory);
    for (int64_t i = 0; i < extent; i++, element += tl_dtype_size(dtype))
        tl_store_real(element, dtype, centre + (double)draw_between(-1000, 1000) / 1000);
    return tl_alias(memory, &view);
}

void sprinkle(tl_tensor *image, double value, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        int64_t offset = 0;
        for (int dim = 0; dim < image->layout.ndim; dim++)
            offset += draw_between(0, image->layout.shape[dim] - 1) * image->layout.strides[dim];
        tl_store_real((char *)tl_data(image) + offset * (int64_t)tl_dtype_size(image->dtype),
                      image->dtype, value);
    }
}

void for_each_tuned_case(int count, void (*check)(tl_dtype dtype))
{
    const char *first_isa = tl_isa(), *names = tl_available_isas();
    int first_threads = tl_num_threads(), length;
    for (char isa[32]; sscanf(names, "%31s%n", isa, &length) == 1; names += length) {
        assert_ok(tl_set_isa(isa));
        for (int seed = 0; seed < count && strcmp(isa, "reference") != 0; seed++) {
            tl_scope scope = tl_scope_open();
            seed_draws((uint64_t)seed);
            assert_ok(tl_set_num_threads(1 + seed % 3));
            check(seed % 2 ? TL_F64 : TL_F32);
            tl_scope_close(scope);
        }
    }
    assert_ok(tl_set_isa(first_isa));
    assert_ok(tl_set_num_threads(first_threads));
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
