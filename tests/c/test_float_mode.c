/* Kernels take subnormal numbers as zero, and the program around them must not. */
#include <float.h>

#include "base/parallel.h"
#include "support/harness.h"

enum { THREADS = 3 };

/* Apart from the loop below, in which GCC forgets that a variable is volatile. */
static __attribute__((noinline)) bool has_subnormals(void)
{
    volatile float smallest_normal = FLT_MIN, half = smallest_normal / 2;
    return half * 2 == FLT_MIN;
}

static int count_threads_with_subnormals(void)
{
    int count = 0;
#pragma omp parallel for num_threads(THREADS) schedule(static, 1) reduction(+ : count)
    for (int i = 0; i < THREADS; i++)
        count += has_subnormals();
    return count;
}

/* It comes first, so that the product is what starts the threads. */
TEST(the_programs_own_threads_keep_their_subnormals)
{
    assert_ok(tl_set_num_threads(THREADS));
    tl_tensor *matrix = tl_ones(TL_INTS(200, 200), NULL);
    assert_non_null(tl_matmul(matrix, matrix));
    assert_int_equal(count_threads_with_subnormals(), THREADS);
}

static void count_while_lent(void *count)
{
    *(int *)count = count_threads_with_subnormals();
}

TEST(lent_threads_flush_subnormals_until_they_return)
{
    int count = -1;
    tl_lend_threads(THREADS, count_while_lent, &count);
    assert_int_equal(count, 0);
    assert_int_equal(count_threads_with_subnormals(), THREADS);
}
