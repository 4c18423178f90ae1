/* What every C test shares. A file defines tests with TEST(name) and needs no main().
 *
 * Each test runs in a scope of its own, and fails if it leaves an allocation behind. A program's
 * one argument, if given, is a pattern for the names of the tests to run.
 *
 * TALLOW_TEST_SMALL=1 is for emulators. The tests of kernels then have fewer and smaller cases,
 * with the same tails and layouts, and use only the best instruction set. */
#ifndef TALLOW_TESTS_HARNESS_H
#define TALLOW_TESTS_HARNESS_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <tallow/tallow.h>

void register_test(const char *name, void (*body)(void **state));

#define TEST(name)                                                 \
    static void name(void **state);                                \
    __attribute__((constructor)) static void register_##name(void) \
    {                                                              \
        register_test(#name, name);                                \
    }                                                              \
    static void name(void **state)

/* One that a small run skips. */
#define LARGE_TEST(name)                                           \
    static void name(void **state);                                \
    __attribute__((constructor)) static void register_##name(void) \
    {                                                              \
        register_test(#name, is_small_run() ? skip_test : name);   \
    }                                                              \
    static void name(void **state)

void skip_test(void **state);
bool is_small_run(void);
int64_t usual_or_small(int64_t usual, int64_t small);

/* For a count of random cases. */
int64_t fewer_if_small(int64_t usual);

/* A float64 tensor with one dimension. */
#define VALUES(...)                                       \
    tl_from_values((const double[]){__VA_ARGS__}, TL_F64, \
                   TL_INTS(sizeof((const double[]){__VA_ARGS__}) / sizeof(double)))

/* Each prints the thread's error when it fails. */
#define assert_ok(status) check_ok(status, __FILE__, __LINE__)
#define assert_made(handle) check_ok((handle) ? TL_OK : TL_ERR_INTERNAL, __FILE__, __LINE__)

/* `failed` is true, and the thread's error has this kind and this text somewhere in its report. */
#define assert_fails(failed, kind, text) check_fails(failed, kind, text, __FILE__, __LINE__)

/* The same shape, NaN and Inf in the same places, and the rest within `tolerance` times the
 * largest expected magnitude. */
#define assert_close(actual, expected, tolerance) \
    check_close(actual, expected, tolerance, __FILE__, __LINE__)

void check_ok(tl_status status, const char *file, int line);
void check_fails(bool failed, tl_status kind, const char *text, const char *file, int line);
void check_close(tl_tensor *actual, tl_tensor *expected, double tolerance, const char *file,
                 int line);

/* Runs `work` in a scope again and again, failing each of its allocations in turn. Every run must
 * leak nothing and report TL_ERR_MEMORY; the last, with no fault, succeeds. */
void sweep_allocation_faults(tl_status (*work)(void));

/* The same, but once an allocation has failed so do all later ones, those for the error included.
 */
void sweep_exhaustion(tl_status (*work)(void));

/* The last step of work that may legitimately survive a fault: `return sweep_result(y)`. Such a run
 * may then succeed, if its result equals that of the run with no fault. NULL passes a failure on.
 */
tl_status sweep_result(tl_tensor *result);

#endif
