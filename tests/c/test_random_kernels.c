/* Philox, and the values made from it. */
#include "kernel/philox.h"
#include "support/scattered.h"

/* The known answers published with Random123. */
TEST(philox_gives_the_published_answers)
{
    static const struct {
        uint64_t seed, draw, block;
        uint32_t words[4];
    } answers[] = {
        {0, 0, 0, {0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}},
        {UINT64_MAX, UINT64_MAX, UINT64_MAX, {0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd}},
        {0x299f31d0a4093822,
         0x0370734413198a2e,
         0x85a308d3243f6a88,
         {0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}},
    };
    for (int i = 0; i < TL_COUNT_OF(answers); i++) {
        uint32_t words[4];
        tl_philox(words, answers[i].seed, answers[i].draw, answers[i].block);
        assert_memory_equal(words, answers[i].words, sizeof words);
    }
}

LARGE_TEST(normal_floats_follow_box_and_muller)
{
    static const uint32_t edges[] = {0, 1, 0x7FFFFFFF, 0x80000000, UINT32_MAX};
    for (int round = 0; round < 100000; round++) {
        uint32_t words[4];
        tl_philox(words, 1, 0, (uint64_t)round);
        uint32_t for_radius = round < TL_COUNT_OF(edges) ? edges[round] : words[0] >> round % 32;
        double radius = sqrt(-2 * log(((float)(for_radius >> 1) + 0.5f) * 0x1p-31));
        double angle = ((int32_t)words[1] >> 8) * M_PI_4 * 0x1p-23;
        angle = (words[1] & 1 ? M_PI_2 - angle : angle) + (words[1] & 2 ? M_PI : 0);
        float first, second;
        tl_normal_floats(for_radius, words[1], &first, &second);
        assert_true(hypot(first - radius * cos(angle), second - radius * sin(angle)) <=
                    4e-7 * radius);
    }
}

static tl_random_params any_distribution(void)
{
    static const tl_random_params choices[] = {
        {TL_RANDOM_UNIFORM, -1.5, 2.25},
        {TL_RANDOM_UNIFORM, 1, 1 + 0x1p-22},
        {TL_RANDOM_NORMAL, 0.3, 1.7},
        {TL_RANDOM_BERNOULLI, 0.3, 2},
        {TL_RANDOM_BERNOULLI, 0, 1},
        {TL_RANDOM_BERNOULLI, 1, 1},
        {TL_RANDOM_INTEGER, .lowest = -3, .highest = 100},
        {TL_RANDOM_INTEGER, .lowest = INT64_MIN, .highest = INT64_MAX},
    };
    tl_random_params params = choices[any_between(0, TL_COUNT_OF(choices) - 1)];
    params.seed = (uint64_t)any_between(0, 1 << 30) * 0x9E3779B97F4A7C15u;
    params.draw = (uint64_t)any_between(0, 1 << 30) << 10;
    return params;
}

TEST(values_depend_on_neither_instruction_set_nor_threads_nor_layout)
{
    for (int round = 0; round < fewer_if_small(400); round++) {
        tl_scope scope = tl_scope_open();
        tl_dims shape = any_shape();
        tl_random_params params = any_distribution();
        tl_dtype stored = (tl_dtype)any_between(TL_F16, TL_F64), dtype = tl_compute_dtype(stored);
        if (params.distribution == TL_RANDOM_INTEGER) {
            stored = one_time_in(2) ? TL_I64 : any_dtype();
            dtype = TL_I64;
        }
        tl_tensor *out = scattered(stored, tl_dims_ints(&shape));
        assert_matches_reference(TL_KERNEL_RANDOM, dtype, TL_TENSORS(out), TL_NO_TENSORS, &params,
                                 0);

        tl_tensor *dense = tl_new_on_device_of(out, stored, tl_shape_of(out));
        assert_ok(tl_launch(TL_KERNEL_RANDOM, dtype, TL_TENSORS(out), TL_NO_TENSORS, &params));
        assert_ok(tl_launch(TL_KERNEL_RANDOM, dtype, TL_TENSORS(dense), TL_NO_TENSORS, &params));
        assert_close(out, dense, 0);
        tl_scope_close(scope);
    }
}
