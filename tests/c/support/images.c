#include "support/images.h"

tl_tensor *any_image(tl_dtype dtype, tl_ints shape, layout_kind layout, double centre)
{
    int64_t extent;
    tl_layout view = any_layout(shape, layout, &extent);
    tl_tensor *memory = tl_new_tensor(&tl_cpu_device, dtype, TL_INTS(extent), NULL);
    assert_made(memory);
    char *element = tl_data(memory);
    for (int64_t i = 0; i < extent; i++, element += tl_dtype_size(dtype))
        tl_store_real(element, dtype, centre + (double)any_between(-1000, 1000) / 1000);
    return tl_alias(memory, &view);
}

void for_each_tuned_case(int count, void (*check)(tl_dtype dtype))
{
    int first_threads = tl_num_threads();
    for (int isa = 0; use_tuned_isa(isa); isa++) {
        for (int seed = 0; seed < fewer_if_small(count); seed++) {
            tl_scope scope = tl_scope_open();
            restart_choices((uint64_t)seed);
            assert_ok(tl_set_num_threads(1 + seed % 3));
            check(seed % 2 ? TL_F64 : TL_F32);
            tl_scope_close(scope);
        }
    }
    assert_ok(tl_set_num_threads(first_threads));
}
