/* The storage contract: late allocation, pending results, the content epoch and exposure. */
#include "support/harness.h"

#include <pthread.h>

#include "device/launch/launch.h"
#include "support/child.h"
#include "tensor/pending.h"

enum { LARGE = 1 << 16, THREADS = 4 };

typedef struct {
    double factor;
    atomic_int *runs; /* counts the successful ones */
    const atomic_bool *fails;
} scaling;

static tl_status compute_scaled(tl_tensor *output, tl_tensors inputs, const void *params)
{
    const scaling *how = params;
    if (how->fails && *how->fails)
        return tl_fail(TL_ERR_VALUE, "told to fail");
    TL_TRY(tl_copy_values(output, tl_mul(inputs.items[0], tl_number(how->factor))));
    ++*how->runs;
    return TL_OK;
}

static tl_tensor *deferred_scale(tl_tensor *input, scaling how)
{
    TL_OPERATOR("scale");
    if (!input)
        return NULL;
    tl_order order = tl_order_like(&input->layout);
    tl_tensor *output = tl_new_unallocated(&tl_cpu_device, TL_F64, tl_shape(input), &order);
    return TL_RESULT(tl_defer(
        output, &(tl_pending_spec){compute_scaled, TL_TENSORS(input, TL_NONE), &how, sizeof how}));
}

static tl_tensor *large_ones(void)
{
    return tl_ones(TL_INTS(LARGE), &(tl_tensor_options){.dtype = TL_F64});
}

TEST(an_unallocated_tensor_gets_its_memory_at_the_first_access)
{
    int64_t before = tl_memory_allocated();
    tl_tensor *late = tl_new_unallocated(&tl_cpu_device, TL_F64, TL_INTS(LARGE), NULL);
    tl_tensor *half = tl_narrow(late, 0, 0, LARGE / 2);
    assert_made(tl_view_dtype(half, TL_F32));
    assert_int_equal(tl_memory_allocated(), before);
    assert_made(tl_fill_(half, tl_number(2)));
    assert_true(tl_memory_allocated() >= before + LARGE * (int64_t)sizeof(double));
    assert_true(tl_item(tl_select(late, 0, 5)) == 2);
}

TEST(a_late_allocation_fails_at_the_access_and_an_ordinary_one_at_once)
{
    tl_ints impossible = TL_INTS((int64_t)1 << 55);
    assert_fails(!tl_empty(impossible, NULL), TL_ERR_MEMORY, "empty");
    tl_tensor *late = tl_new_unallocated(&tl_cpu_device, TL_F32, impossible, NULL);
    assert_made(late);
    assert_fails(!tl_zero_(late), TL_ERR_MEMORY, "zero_");
    assert_fails(!tl_data(late), TL_ERR_MEMORY, "memory");
}

TEST(a_pending_tensor_is_computed_once_and_only_when_it_is_read)
{
    atomic_int runs = 0;
    tl_tensor *x = tl_t(tl_reshape(VALUES(1, 2, 3, 4, 5, 6), TL_INTS(2, 3)));
    tl_tensor *y = deferred_scale(x, (scaling){2, &runs}), *row = tl_select(y, 0, 1);
    assert_true(tl_overlap(y, row) && !tl_overlap(x, y) && !tl_same_elements(y, row));
    assert_true(tl_same_elements(row, tl_select(y, 0, 1)));
    assert_int_equal(runs, 0);
    assert_close(row, VALUES(4, 10), 0);
    assert_close(y, tl_add(x, x), 0);
    assert_int_equal(runs, 1);
}

TEST(a_pending_tensor_that_nobody_reads_costs_nothing)
{
    atomic_int runs = 0;
    tl_tensor *x = VALUES(1, 2);
    tl_scope scope = tl_scope_open();
    assert_made(deferred_scale(x, (scaling){2, &runs}));
    tl_scope_close(scope);
    assert_true(tl_is_uniquely_owned(x));
    assert_made(tl_zero_(x));
    assert_int_equal(runs, 0);
}

TEST(a_snapshot_stays_pending_until_its_values_are_read)
{
    atomic_int runs = 0;
    tl_snapshot *saved = tl_take_snapshot(deferred_scale(VALUES(1, 2), (scaling){3, &runs}));
    assert_int_equal(runs, 0);
    assert_close(tl_snapshot_values(saved), VALUES(3, 6), 0);
}

static void write_in_place(tl_tensor *x)
{
    assert_made(tl_zero_(x));
}

static void write_by_kernel(tl_tensor *x)
{
    assert_ok(tl_copy_values(x, tl_number(0)));
}

static void write_by_pointer(tl_tensor *x)
{
    *(double *)tl_data(x) = 0;
}

static void write_after_dlpack(tl_tensor *x)
{
    assert_made(tl_zero_(tl_from_dlpack(tl_to_dlpack(x, false), NULL)));
}

static void (*const writers[])(tl_tensor *) = {write_in_place, write_by_kernel, write_by_pointer,
                                               write_after_dlpack};

TEST(a_pending_tensor_is_computed_before_its_input_changes)
{
    for (size_t i = 0; i < sizeof writers / sizeof *writers; i++) {
        atomic_int runs = 0;
        tl_tensor *x = VALUES(1, 2), *y = deferred_scale(x, (scaling){2, &runs});
        tl_tensor *z = deferred_scale(y, (scaling){10, &runs});
        writers[i](x);
        assert_int_equal(runs, 1);
        assert_true(tl_item(tl_select(x, 0, 0)) == 0);
        assert_close(z, VALUES(20, 40), 0);
    }
}

TEST(a_write_to_part_of_a_pending_tensor_keeps_the_rest)
{
    atomic_int runs = 0;
    tl_tensor *y = deferred_scale(VALUES(1, 2), (scaling){2, &runs});
    assert_made(tl_zero_(tl_select(y, 0, 0)));
    assert_close(y, VALUES(0, 4), 0);
}

TEST(nothing_is_deferred_on_exposed_memory)
{
    atomic_int runs = 0;
    double values[] = {1, 2};
    tl_tensor *y =
        deferred_scale(tl_from_memory(values, TL_F64, TL_INTS(2), NULL), (scaling){2, &runs});
    values[0] = 100;
    assert_close(y, VALUES(2, 4), 0);
}

TEST(a_late_failure_names_its_call_prevents_the_write_and_can_be_retried)
{
    atomic_int runs = 0;
    atomic_bool fails = true;
    tl_tensor *x = VALUES(1, 2), *y = deferred_scale(x, (scaling){2, &runs, &fails});
    assert_fails(!tl_neg(y), TL_ERR_VALUE, "computing the result of scale");
    assert_fails(!tl_zero_(x), TL_ERR_VALUE, "told to fail");
    assert_fails(!tl_data(x), TL_ERR_VALUE, "told to fail");
    fails = false;
    write_by_pointer(x);
    assert_close(y, VALUES(2, 4), 0);
}

static tl_status defer_write_and_read(void)
{
    atomic_int runs = 0;
    tl_tensor *x = VALUES(1, 2), *y = deferred_scale(x, (scaling){2, &runs});
    double total = y && tl_zero_(x) ? tl_item(tl_sum(y)) : NAN;
    if (isnan(total))
        return tl_last_status();
    assert_true(total == 6);
    return TL_OK;
}

TEST(a_pending_tensor_survives_any_failed_allocation)
{
    sweep_allocation_faults(defer_write_and_read);
}

typedef struct {
    tl_tensor *tensor;
    pthread_barrier_t *start;
    double total;
} reading;

static void *add_up(void *data)
{
    reading *task = data;
    tl_scope scope = tl_scope_open();
    pthread_barrier_wait(task->start);
    task->total = tl_item(tl_sum(task->tensor));
    tl_scope_close(scope);
    return NULL;
}

TEST(threads_that_read_while_the_input_is_written_share_one_computation)
{
    for (int round = 0; round < 20; round++) {
        tl_scope scope = tl_scope_open();
        atomic_int runs = 0;
        tl_tensor *x = large_ones(), *y = deferred_scale(x, (scaling){2, &runs});
        pthread_barrier_t start;
        pthread_barrier_init(&start, NULL, THREADS + 1);
        pthread_t threads[THREADS];
        reading tasks[THREADS];
        for (int i = 0; i < THREADS; i++) {
            tasks[i] = (reading){y, &start};
            assert_int_equal(pthread_create(&threads[i], NULL, add_up, &tasks[i]), 0);
        }
        pthread_barrier_wait(&start);
        assert_made(tl_zero_(x));
        for (int i = 0; i < THREADS; i++) {
            pthread_join(threads[i], NULL);
            assert_true(tasks[i].total == 2 * LARGE);
        }
        pthread_barrier_destroy(&start);
        assert_int_equal(runs, 1);
        tl_scope_close(scope);
    }
}

static bool adds_up_to_six(void *tensor)
{
    return tl_item(tl_sum(tensor)) == 6;
}

TEST(a_forked_child_computes_a_pending_tensor_for_itself)
{
    atomic_int runs = 0;
    tl_tensor *y = deferred_scale(VALUES(1, 2), (scaling){2, &runs});
    assert_in_child(adds_up_to_six, y);
    assert_int_equal(runs, 0);
    assert_close(y, VALUES(2, 4), 0);
}

TEST(the_epoch_advances_at_every_write_and_at_no_read)
{
    for (size_t i = 0; i < sizeof writers / sizeof *writers; i++) {
        tl_tensor *x = VALUES(1, 2);
        int64_t epoch = tl_content_epoch(x->storage);
        double values[2];
        assert_ok(tl_read(x, TL_F64, values, 2));
        assert_true(tl_item(tl_select(x, 0, 1)) == 2 && tl_item(tl_sum(x)) == 3);
        assert_int_equal(tl_content_epoch(x->storage), epoch);
        writers[i](x);
        assert_int_not_equal(tl_content_epoch(x->storage), epoch);
    }
}

TEST(an_optimizer_step_advances_the_epoch_of_its_parameter_alone)
{
    tl_tensor *weight = tl_requires_grad_(VALUES(1, 2), true);
    assert_ok(tl_backward(tl_sum(tl_mul(weight, weight))));
    tl_storage *grad = tl_grad(weight)->storage;
    int64_t of_weight = tl_content_epoch(weight->storage), of_grad = tl_content_epoch(grad);
    assert_ok(tl_optimizer_step(tl_sgd(TL_TENSORS(weight), 0.5, NULL)));
    assert_int_not_equal(tl_content_epoch(weight->storage), of_weight);
    assert_int_equal(tl_content_epoch(grad), of_grad);
}

TEST(exposed_memory_has_no_lasting_epoch)
{
    static double moved_to[2];
    tl_tensor *by_data = VALUES(1, 2), *by_dlpack = VALUES(1, 2), *by_move = VALUES(1, 2);
    assert_false(tl_is_exposed(by_data->storage));
    tl_tensor *borrowed = tl_from_memory(tl_data(by_data), TL_F64, TL_INTS(2), NULL);
    tl_delete_dlpack(tl_to_dlpack(by_dlpack, false));
    assert_ok(tl_move_storage(by_move, moved_to, TL_NO_PAYLOAD));
    tl_tensor *exposed[] = {by_data, borrowed, by_dlpack, by_move};
    for (size_t i = 0; i < sizeof exposed / sizeof *exposed; i++) {
        tl_storage *storage = exposed[i]->storage;
        assert_true(tl_is_exposed(storage));
        int64_t epoch = tl_content_epoch(storage);
        assert_int_not_equal(tl_content_epoch(storage), epoch);
    }
}

TEST(storages_over_the_same_memory_overlap)
{
    tl_tensor *owner = VALUES(1, 2, 3, 4);
    double *memory = tl_data(owner);
    tl_tensor *front = tl_from_memory(memory, TL_F64, TL_INTS(2), NULL);
    tl_tensor *middle = tl_from_memory(memory + 1, TL_F64, TL_INTS(2), NULL);
    tl_tensor *back = tl_from_memory(memory + 2, TL_F64, TL_INTS(2), NULL);
    assert_true(tl_overlap(front, middle) && tl_overlap(back, middle) && tl_overlap(owner, back));
    assert_false(tl_overlap(front, back) || tl_overlap(back, front));
    assert_false(tl_overlap(tl_narrow(owner, 0, 0, 2), back));
    assert_true(tl_same_elements(tl_narrow(owner, 0, 2, 2), back));
    assert_true(tl_same_elements(back, tl_narrow(owner, 0, 2, 2)));
    assert_false(tl_same_elements(front, middle));
}
