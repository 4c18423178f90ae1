/* Strides, reshaping and the iterator, against brute force over small random layouts. */
#include "support/harness.h"

#include "tensor/iterator.h"
#include "tensor/tensor.h"

enum { ROUNDS = 20000, MAX_ELEMENTS = 4 * 4 * 4 * 4 };

static int64_t draw(int64_t low, int64_t high)
{
    static uint64_t seed = 1;
    seed = seed * 6364136223846793005u + 1442695040888963407u;
    return low + (int64_t)((seed >> 33) % (uint64_t)(high - low + 1));
}

static tl_layout random_layout(void)
{
    static const int64_t strides[] = {0, 1, 1, 2, 3, 4, 6, 8, 12, 16, 24, -1, -2, -4};
    tl_layout layout = {.ndim = (int)draw(0, 4)};
    for (int i = 0; i < layout.ndim; i++) {
        layout.shape[i] = draw(1, 4);
        layout.strides[i] = strides[draw(0, TL_COUNT_OF(strides) - 1)];
    }
    return layout;
}

static int64_t count_elements(const tl_layout *layout)
{
    int64_t count = 1;
    for (int i = 0; i < layout->ndim; i++)
        count *= layout->shape[i];
    return count;
}

static int64_t offset_at(const tl_layout *layout, int64_t position)
{
    int64_t offset = layout->offset;
    for (int i = layout->ndim - 1; i >= 0; position /= layout->shape[i--])
        offset += position % layout->shape[i] * layout->strides[i];
    return offset;
}

TEST(self_overlap_is_judged_exactly)
{
    for (int round = 0; round < ROUNDS; round++) {
        tl_layout layout = random_layout();
        bool collides = false;
        for (int64_t i = 0; i < count_elements(&layout); i++)
            for (int64_t j = 0; j < i; j++)
                collides |= offset_at(&layout, i) == offset_at(&layout, j);
        assert_int_equal(tl_overlaps_itself(&layout), collides);
    }
}

TEST(a_reshape_is_a_view_exactly_when_strides_can_express_it)
{
    for (int round = 0; round < ROUNDS; round++) {
        tl_layout from = random_layout(), to = {.ndim = 3};
        int64_t count = count_elements(&from), left = count;
        for (int i = 2; i >= 0; left /= to.shape[i--]) {
            do
                to.shape[i] = i ? draw(1, left) : left;
            while (left % to.shape[i]);
            to.strides[i] = offset_at(&from, count / left) - offset_at(&from, 0);
        }
        bool expressible = true;
        for (int64_t i = 0; i < count; i++)
            expressible &= offset_at(&to, i) == offset_at(&from, i);

        to.strides[0] = to.strides[1] = to.strides[2] = 99;
        assert_int_equal(tl_reshape_strides(&from, &to), expressible);
        for (int64_t i = 0; expressible && i < count; i++)
            assert_int_equal(offset_at(&to, i), offset_at(&from, i));
    }
}

TEST(the_iterator_pairs_every_element_once_wherever_it_is_cut)
{
    static int8_t source[1024];
    for (int round = 0; round < ROUNDS; round++) {
        tl_layout layout = random_layout(), dense = layout;
        tl_order order = tl_row_major_order();
        tl_set_dense_strides(&dense, &order);
        int64_t count = count_elements(&layout), seen[MAX_ELEMENTS] = {0};
        tl_array arrays[] = {
            {source + 512, TL_I8, layout.ndim, count, layout.shape, layout.strides},
            {seen, TL_I64, dense.ndim, count, dense.shape, dense.strides},
        };
        tl_iterator it;
        tl_iterator_init(&it, arrays, 2, round % 2 ? TL_IN_MEMORY_ORDER : TL_IN_ROW_MAJOR_ORDER);
        int64_t cuts[] = {0, draw(0, count), count};
        for (int part = 0; part < 2; part++)
            for (tl_cursor row = tl_cursor_over(&it, cuts[part], cuts[part + 1]);
                 tl_cursor_next(&row);)
                for (int64_t i = 0; i < row.length; i++)
                    *(int64_t *)(row.data[1] + i * it.strides[0][1]) +=
                        row.data[0] + i * it.strides[0][0] - (char *)source;
        for (int64_t i = 0; i < count; i++)
            assert_int_equal(seen[i], 512 + offset_at(&layout, i));
    }
}

TEST(sizes_that_overflow_are_refused)
{
    int64_t big = INT64_C(1) << 40;
    assert_fails(!tl_new_tensor(&tl_cpu_device, TL_F32, TL_INTS(big, big), NULL), TL_ERR_SHAPE,
                 "overflows 64 bits");
    assert_fails(!tl_new_tensor(&tl_cpu_device, TL_F32, TL_INTS(0, big, big), NULL), TL_ERR_SHAPE,
                 "overflows 64 bits");
    assert_fails(!tl_new_tensor(&tl_cpu_device, TL_F32, TL_INTS(big, 1024), NULL), TL_ERR_MEMORY,
                 "out of memory");
}

TEST(every_float16_survives_a_round_trip_and_halves_round_to_even)
{
    for (uint32_t bits = 0; bits < 0x7C00; bits++) {
        float value = tl_f16_to_float((uint16_t)bits);
        assert_int_equal(tl_float_to_f16(value), bits);
        assert_int_equal(tl_float_to_f16(-value), bits | 0x8000);
        float next = bits == 0x7BFF ? 65536.0f : tl_f16_to_float((uint16_t)(bits + 1));
        assert_int_equal(tl_float_to_f16((value + next) / 2), bits + bits % 2);
    }
    assert_true(tl_f16_to_float(0x3C00) == 1.0f && isinf(tl_f16_to_float(0x7C00)));
}
