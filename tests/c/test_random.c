/* Generators, random tensors and dropout. */
#include <pthread.h>

#include "support/scattered.h"

enum { MANY = 200000 };

#define OF_DTYPE(wanted) (&(tl_tensor_options){.dtype = (wanted)})

static double mean_of(tl_tensor *values)
{
    return tl_item(tl_mean(tl_cast(values, TL_F64)));
}

static double least_of(tl_tensor *values)
{
    return tl_item(tl_amin(values, TL_NO_INTS, false));
}

static double greatest_of(tl_tensor *values)
{
    return tl_item(tl_amax(values, TL_NO_INTS, false));
}

/* Within five standard errors, for a sample of MANY whose terms have this variance. */
static void assert_mean(tl_tensor *values, double mean, double variance)
{
    assert_float_equal(mean_of(values), mean, 5 * sqrt(variance / MANY));
}

TEST(a_seed_repeats_its_values_and_each_call_has_new_ones)
{
    tl_manual_seed(7);
    tl_tensor *first = tl_randn(TL_INTS(50), NULL, NULL),
              *second = tl_randn(TL_INTS(50), NULL, NULL);
    assert_true(mean_of(tl_eq(first, second)) == 0);
    assert_int_equal(tl_initial_seed(NULL), 7);

    tl_generator *generator = tl_generator_new(7);
    assert_close(tl_randn(TL_INTS(50), generator, NULL), first, 0);
    assert_close(tl_randn(TL_INTS(50), generator, NULL), second, 0);
    tl_generator_seed(generator, 8);
    assert_true(mean_of(tl_eq(tl_randn(TL_INTS(50), generator, NULL), first)) == 0);
}

TEST(the_first_values_of_seed_zero_are_the_first_block_of_philox)
{
    tl_tensor *expected = VALUES(0x6627e8, 0xe169c5, 0xbc57ac, 0x9b00db);
    assert_close(tl_rand(TL_INTS(4), tl_generator_new(0), NULL),
                 tl_mul(expected, tl_number(0x1p-24)), 0);
}

TEST(a_saved_state_replays_dropout)
{
    tl_manual_seed(UINT64_MAX - 5);
    tl_tensor *x = tl_rand(TL_INTS(300), NULL, NULL), *state_before = tl_rng_state(NULL);
    tl_tensor *dropped = tl_dropout(x, 0.5, true);
    tl_manual_seed(1);
    assert_ok(tl_set_rng_state(NULL, state_before));
    assert_close(tl_dropout(x, 0.5, true), dropped, 0);
    assert_fails(tl_set_rng_state(NULL, x), TL_ERR_TYPE, "got float32 [300]");
    assert_fails(tl_set_rng_state(NULL, tl_narrow(state_before, 0, 0, 8)), TL_ERR_SHAPE,
                 "uint8 [16]");
}

static void *draw_many_times(void *generator)
{
    for (int i = 0; i < 500; i++) {
        tl_scope scope = tl_scope_open();
        tl_rand(TL_INTS(1), generator, NULL);
        tl_scope_close(scope);
    }
    return NULL;
}

TEST(threads_that_share_a_generator_lose_no_draw)
{
    tl_generator *shared = tl_generator_new(3), *alone = tl_generator_new(3);
    pthread_t threads[4];
    for (int i = 0; i < TL_COUNT_OF(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, draw_many_times, shared), 0);
    for (int i = 0; i < TL_COUNT_OF(threads); i++) {
        pthread_join(threads[i], NULL);
        draw_many_times(alone);
    }
    assert_close(tl_rng_state(shared), tl_rng_state(alone), 0);
}

TEST(uniform_values_fill_their_range_and_never_reach_its_end)
{
    tl_manual_seed(1);
    for (tl_dtype dtype = TL_F16; dtype <= TL_F64; dtype++) {
        tl_tensor *x = tl_rand(TL_INTS(MANY), NULL, OF_DTYPE(dtype));
        assert_mean(x, 0.5, 1.0 / 12);
        assert_true(least_of(x) >= 0 && greatest_of(x) < 1);
        assert_made(tl_uniform_(x, -3, 5, NULL));
        assert_true(least_of(x) >= -3 && least_of(x) < -2.9 && greatest_of(x) > 4.9 &&
                    greatest_of(x) < 5);
    }
}

TEST(normal_values_have_the_right_moments_and_tails_and_are_uncorrelated)
{
    tl_manual_seed(2);
    for (tl_dtype dtype = TL_F32; dtype <= TL_F64; dtype++) {
        tl_tensor *pairs = tl_randn(TL_INTS(MANY, 2), NULL, OF_DTYPE(dtype));
        tl_tensor *x = tl_select(pairs, 1, 0), *y = tl_select(pairs, 1, 1);
        assert_mean(x, 0, 1);
        assert_mean(tl_square(y), 1, 2);
        assert_mean(tl_square(tl_square(x)), 3, 96);
        assert_mean(tl_gt(y, tl_number(3)), 0.00135, 0.00135);
        assert_mean(tl_mul(x, y), 0, 1);
        assert_mean(tl_square(tl_mul(x, y)), 1, 8);
        assert_mean(tl_square(tl_sub(tl_normal_(x, 10, 2, NULL), tl_number(10))), 4, 32);
    }
}

TEST(integers_are_even_over_any_range)
{
    tl_manual_seed(3);
    tl_tensor *x = tl_randint(-2, 3, TL_INTS(MANY), NULL, NULL);
    assert_int_equal(tl_dtype_of(x), TL_I64);
    for (int value = -2; value < 3; value++)
        assert_mean(tl_eq(x, tl_integer(value)), 0.2, 0.16);

    /* A remainder of 64 bits would make the lowest third of this range twice as likely. */
    int64_t third = INT64_C(1) << 62;
    x = tl_randint(INT64_MIN, third, TL_INTS(MANY), NULL, NULL);
    assert_mean(tl_lt(x, tl_integer(-third)), 1.0 / 3, 2.0 / 9);
    assert_mean(tl_lt(tl_random_(x, INT64_MIN, TL_NO_INT, NULL), tl_integer(0)), 0.5, 0.25);

    x = tl_random_(tl_empty(TL_INTS(MANY), OF_DTYPE(TL_U8)), 0, TL_NO_INT, NULL);
    assert_true(least_of(x) == 0 && greatest_of(x) == 255);
}

TEST(randperm_is_a_permutation)
{
    tl_manual_seed(4);
    tl_tensor *shuffled = tl_randperm(1000, NULL, NULL);
    tl_tensor *ordered = tl_arange(TL_NONE, tl_integer(1000), TL_NONE, NULL);
    assert_close(tl_sort(shuffled, 0, false, false).values, ordered, 0);
    assert_true(mean_of(tl_eq(shuffled, ordered)) < 0.01);
    assert_close(tl_randperm(0, NULL, NULL), tl_zeros(TL_INTS(0), NULL), 0);
}

TEST(bernoulli_follows_a_number_or_each_element)
{
    tl_manual_seed(5);
    assert_mean(tl_bernoulli_(tl_empty(TL_INTS(MANY), OF_DTYPE(TL_BOOL)), tl_number(0.3), NULL),
                0.3, 0.21);
    tl_tensor *p = VALUES(0, 0.25, 1), *wide = tl_expand(p, TL_INTS(MANY, 3));
    tl_tensor *results[] = {tl_bernoulli(wide, NULL),
                            tl_bernoulli_(tl_empty(TL_INTS(MANY, 3), NULL), p, NULL)};
    for (int i = 0; i < TL_COUNT_OF(results); i++) {
        assert_true(mean_of(tl_select(results[i], 1, 0)) == 0);
        assert_mean(tl_select(results[i], 1, 1), 0.25, 0.1875);
        assert_true(mean_of(tl_select(results[i], 1, 2)) == 1);
    }
}

TEST(overwritten_values_pass_no_gradient)
{
    tl_tensor *x = tl_requires_grad_(VALUES(1, 2, 3), true), *y = tl_mul(x, tl_number(2));
    assert_made(tl_normal_(tl_narrow(y, 0, 1, 2), 0, 1, NULL));
    assert_ok(tl_backward(tl_sum(y)));
    assert_close(tl_grad(x), VALUES(2, 0, 0), 0);
    assert_fails(!tl_uniform_(x, 0, 1, NULL), TL_ERR_AUTOGRAD, "leaf");
}

TEST(dropout_keeps_the_mean_and_its_gradient_is_its_mask)
{
    tl_manual_seed(6);
    tl_tensor *x = tl_requires_grad_(tl_ones(TL_INTS(MANY), NULL), true);
    tl_tensor *y = tl_dropout(x, 0.2, true);
    assert_mean(tl_eq(y, tl_number(0)), 0.2, 0.16);
    assert_true(greatest_of(y) == 1.25);
    assert_ok(tl_backward(tl_sum(y)));
    assert_close(tl_grad(x), y, 0);

    assert_ptr_equal(tl_dropout(x, 0.2, false), x);
    tl_tensor *copy = tl_clone(x, TL_PRESERVE_FORMAT);
    assert_ptr_equal(tl_dropout_(copy, 1, true), copy);
    assert_true(greatest_of(copy) == 0);
}

TEST(feature_dropout_takes_whole_channels)
{
    tl_manual_seed(7);
    tl_tensor *x = tl_ones(TL_INTS(20, 30, 2, 3), NULL);
    tl_tensor *planes = tl_dropout2d(x, 0.5, true), *volumes = tl_dropout3d(x, 0.5, true);
    assert_close(tl_amin(planes, TL_INTS(2, 3), false), tl_amax(planes, TL_INTS(2, 3), false), 0);
    assert_true(greatest_of(tl_amin(planes, TL_INTS(1), false)) == 0);
    assert_close(tl_amin(volumes, TL_INTS(1, 2, 3), false),
                 tl_amax(volumes, TL_INTS(1, 2, 3), false), 0);
    assert_true(least_of(volumes) == 0 && greatest_of(volumes) == 2);
}

TEST(bad_arguments_are_named)
{
    tl_tensor *x = tl_zeros(TL_INTS(2), NULL);
    assert_fails(!tl_rand(TL_INTS(2), NULL, OF_DTYPE(TL_I64)), TL_ERR_DTYPE, "int64");
    assert_fails(!tl_randint(3, 3, TL_INTS(2), NULL, NULL), TL_ERR_ARGUMENT, "low=3 and high=3");
    assert_fails(!tl_randint(0, 257, TL_INTS(2), NULL, OF_DTYPE(TL_U8)), TL_ERR_ARGUMENT,
                 "uint8 holds only");
    assert_fails(!tl_randperm(-1, NULL, NULL), TL_ERR_SHAPE, "-1");
    assert_fails(!tl_uniform_(x, 1, 0, NULL), TL_ERR_ARGUMENT, "a=1 and b=0");
    assert_fails(!tl_uniform_(x, -3e38, 3e38, NULL), TL_ERR_ARGUMENT, "finite in float32");
    assert_fails(!tl_normal_(x, 0, NAN, NULL), TL_ERR_ARGUMENT, "std=nan");
    assert_fails(!tl_bernoulli(VALUES(0.5, 1.5), NULL), TL_ERR_ARGUMENT, "holds 1.5");
    assert_fails(!tl_bernoulli_(x, tl_number(NAN), NULL), TL_ERR_ARGUMENT, "nan");
    assert_fails(!tl_bernoulli_(x, VALUES(0, 0, 0), NULL), TL_ERR_SHAPE, "p [3]");
    assert_fails(!tl_dropout(x, 1.5, false), TL_ERR_VALUE, "p=1.5");
    assert_fails(!tl_dropout2d(x, 0.5, true), TL_ERR_SHAPE, "at least 2");
}

static tl_status use_everything(void)
{
    tl_generator *generator = tl_generator_new(1);
    TL_TRY(tl_status_of(generator));
    TL_TRY(tl_set_rng_state(generator, tl_rng_state(generator)));
    tl_tensor *x = tl_rand_like(tl_randn(TL_INTS(2, 3), generator, NULL), generator, NULL);
    x = tl_bernoulli_(tl_bernoulli(x, generator), x, generator);
    x = tl_add(tl_normal_(x, 0, 1, generator),
               tl_randint_like(tl_randperm(3, generator, NULL), 0, 5, generator, NULL));
    return tl_backward(tl_sum(tl_dropout(tl_requires_grad_(x, true), 0.5, true)));
}

TEST(a_failed_allocation_is_reported_and_leaks_nothing)
{
    sweep_allocation_faults(use_everything);
}
