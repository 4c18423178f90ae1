#include "support/harness.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "tensor/tensor.h"

enum { MAX_TESTS = 256 };

static struct CMUnitTest tests[MAX_TESTS];
static size_t test_count;
static tl_scope test_scope;
static int64_t allocations_before;

static int set_up(void **state)
{
    allocations_before = tl_audit_live_allocations();
    test_scope = tl_scope_open();
    return 0;
}

static int tear_down(void **state)
{
    tl_audit_fail_after(-1);
    tl_scope_close(test_scope);
    tl_clear_error();
    int64_t leaked = tl_audit_live_allocations() - allocations_before;
    if (leaked)
        print_error("%" PRId64 " allocations leaked\n", leaked);
    return leaked != 0;
}

void register_test(const char *name, void (*body)(void **state))
{
    if (test_count == MAX_TESTS)
        abort();
    tests[test_count++] = (struct CMUnitTest){name, body, set_up, tear_down, NULL};
}

void skip_test(void **state)
{
    skip();
}

bool is_small_run(void)
{
    const char *setting = getenv("TALLOW_TEST_SMALL");
    return setting && strcmp(setting, "1") == 0;
}

int64_t usual_or_small(int64_t usual, int64_t small)
{
    return is_small_run() ? small : usual;
}

int64_t fewer_if_small(int64_t usual)
{
    return usual_or_small(usual, (usual + 3) / 4);
}

void check_ok(tl_status status, const char *file, int line)
{
    if (status == TL_OK)
        return;
    print_error("%s\n", tl_error_report(tl_last_error()));
    _fail(file, line);
}

void check_fails(bool failed, tl_status kind, const char *text, const char *file, int line)
{
    const char *report = tl_error_report(tl_last_error());
    if (failed && tl_last_status() == kind && strstr(report, text)) {
        tl_clear_error();
        return;
    }
    print_error("expected a failure of kind %d with \"%s\", but got kind %d:\n%s\n", kind, text,
                failed ? tl_last_status() : TL_OK, report);
    _fail(file, line);
}

static const double *values_of(tl_tensor *tensor, const char *file, int line)
{
    check_ok(TL_PRESENT(tensor) ? TL_OK : tl_failure(), file, line);
    double *values = tl_scope_allocate((size_t)tensor->numel, sizeof *values);
    check_ok(tl_read(tensor, TL_F64, values, tensor->numel), file, line);
    return values;
}

void check_close(tl_tensor *actual, tl_tensor *expected, double tolerance, const char *file,
                 int line)
{
    tl_scope scope = tl_scope_open();
    const double *got = values_of(actual, file, line), *wanted = values_of(expected, file, line);
    if (!tl_ints_equal(tl_shape(actual), tl_shape(expected))) {
        print_error("shape %s, expected %s\n", tl_shape_string(actual).text,
                    tl_shape_string(expected).text);
        _fail(file, line);
        return;
    }
    double largest = 0;
    for (int64_t i = 0; i < expected->numel; i++)
        largest = isfinite(wanted[i]) ? fmax(largest, fabs(wanted[i])) : largest;
    for (int64_t i = 0; i < expected->numel; i++) {
        bool agrees = got[i] == wanted[i] || (isnan(got[i]) && isnan(wanted[i])) ||
                      fabs(got[i] - wanted[i]) <= tolerance * largest;
        if (!agrees) {
            print_error("element %" PRId64 " of %s is %.17g, expected %.17g\n", i,
                        tl_shape_string(actual).text, got[i], wanted[i]);
            _fail(file, line);
        }
    }
    tl_scope_close(scope);
}

/* The values that one run of a sweep gave to sweep_result(). They are kept outside the audit. */
typedef struct sweep_run {
    struct sweep_run *previous;
    int64_t count;
    double values[];
} sweep_run;

static sweep_run *current_run;

tl_status sweep_result(tl_tensor *result)
{
    tl_audit_fail_after(-1);
    if (!result)
        return tl_last_status();
    assert_null(current_run);
    current_run = calloc(1, sizeof *current_run + (size_t)result->numel * sizeof(double));
    assert_non_null(current_run);
    current_run->count = result->numel;
    return tl_read(result, TL_F64, current_run->values, result->numel);
}

static tl_tensor *result_of(const sweep_run *run)
{
    return tl_from_values(run->values, TL_F64, TL_INTS(run->count));
}

/* Compares the runs that survived a fault with the run that had none, and frees them all. */
static void check_survivors(sweep_run *survivors, sweep_run *faultless)
{
    tl_scope scope = tl_scope_open();
    while (survivors) {
        sweep_run *run = survivors;
        assert_non_null(faultless);
        assert_close(result_of(run), result_of(faultless), 0);
        survivors = run->previous;
        free(run);
    }
    free(faultless);
    tl_scope_close(scope);
}

static void sweep(tl_status (*work)(void), void (*arm)(int64_t successes))
{
    tl_clear_error();
    int64_t live = tl_audit_live_allocations();
    sweep_run *survivors = NULL;
    for (int64_t successes = 0;; successes++) {
        tl_scope scope = tl_scope_open();
        current_run = NULL;
        arm(successes);
        tl_status status = work();
        tl_audit_fail_after(-1);
        bool fired = tl_audit_fault_fired();
        if (!fired || status != TL_ERR_MEMORY)
            assert_ok(status);
        tl_scope_close(scope);
        tl_clear_error();
        assert_int_equal(tl_audit_live_allocations(), live);
        if (!fired) {
            assert_true(successes > 0);
            check_survivors(survivors, current_run);
            return;
        }
        if (status != TL_OK) {
            free(current_run);
        } else if (current_run) {
            current_run->previous = survivors;
            survivors = current_run;
        } else {
            fail_msg("allocation %" PRId64 " failed, but the work reported success", successes);
        }
    }
}

void sweep_allocation_faults(tl_status (*work)(void))
{
    sweep(work, tl_audit_fail_after);
}

void sweep_exhaustion(tl_status (*work)(void))
{
    sweep(work, tl_audit_exhaust_after);
}

int main(int argc, char **argv)
{
    tl_audit_start();
    if (is_small_run())
        print_message("A small run, on %s\n", tl_isa());
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    return _cmocka_run_group_tests(argv[0], tests, test_count, NULL, NULL) != 0;
}
