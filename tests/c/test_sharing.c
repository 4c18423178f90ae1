/* Storages, and DLPack. */
#include "support/harness.h"

#include <tallow/storage.h>

#include "device/dlpack.h"

static void count_call(void *counter)
{
    ++*(int *)counter;
}

static void count_deletion(struct DLManagedTensorVersioned *self)
{
    count_call(self->context);
}

TEST(a_view_of_a_storage_must_stay_inside_it)
{
    tl_tensor *x = VALUES(1, 2, 3);
    assert_int_equal(tl_numel(tl_storage_bytes(tl_select(x, 0, 1))), 24);
    assert_close(tl_from_storage(tl_storage_bytes(x), TL_F64, TL_INTS(2), TL_INTS(-2), 2),
                 VALUES(3, 1), 0);
    assert_fails(!tl_from_storage(x, TL_F64, TL_INTS(2), TL_INTS(2), 1), TL_ERR_SHAPE, "outside");
    assert_fails(!tl_from_storage(x, TL_F64, TL_INTS(2), TL_INTS(-1), 0), TL_ERR_SHAPE, "outside");
}

TEST(views_follow_a_storage_that_moves)
{
    double memory[200];
    int destroyed = 0;
    tl_scope scope = tl_scope_open();
    tl_tensor *x = tl_ones(TL_INTS(200), &(tl_tensor_options){.dtype = TL_F64});
    tl_tensor *view = tl_select(x, 0, 7);
    const double *before = tl_data(view);
    assert_fails(tl_move_storage(x, NULL, (tl_payload){&destroyed, count_call}), TL_ERR_VALUE,
                 "null");
    assert_ok(tl_move_storage(x, memory, (tl_payload){&destroyed, count_call}));
    memory[7] += 1;
    assert_true(tl_item(view) == 2 && *before == 1 && destroyed == 1);
    tl_scope_close(scope);
    assert_int_equal(destroyed, 2);
}

TEST(a_lent_tensor_outlives_its_source)
{
    tl_scope scope = tl_scope_open();
    struct DLManagedTensorVersioned *lent = tl_to_dlpack(VALUES(1, 2), false);
    struct DLManagedTensor *legacy = tl_to_legacy_dlpack(VALUES(3));
    tl_scope_close(scope);
    assert_close(tl_from_dlpack(lent, NULL), VALUES(1, 2), 0);
    assert_close(tl_from_legacy_dlpack(legacy, NULL), VALUES(3), 0);
}

TEST(a_producers_deleter_runs_once_whatever_happens)
{
    int deletions = 0;
    double values[] = {1, 2, 3};
    const struct DLManagedTensorVersioned sound = {
        .major = 1,
        .context = &deletions,
        .deleter = count_deletion,
        .flags = TL_DL_READ_ONLY,
        .tensor = {values, TL_DL_CPU, 0, 1, TL_DL_FLOAT, 64, 1, (int64_t[]){2}, NULL, 8},
    };
    struct DLManagedTensorVersioned cases[] = {sound, sound, sound, sound, sound, sound, sound};
    cases[1].major = 2;
    cases[2].tensor.lanes = 4;
    cases[3].tensor.device_type = 8;
    cases[4].tensor.byte_offset = 1;
    cases[5].tensor.byte_offset = UINT64_MAX - 7;
    cases[6].tensor.strides = (int64_t[]){-(INT64_C(1) << 56)};

    tl_scope scope = tl_scope_open();
    tl_tensor *taken = tl_from_dlpack(&cases[0], NULL);
    assert_close(taken, VALUES(2, 3), 0);
    assert_true(tl_is_read_only(taken) && deletions == 0);
    assert_fails(!tl_to_legacy_dlpack(taken), TL_ERR_VALUE, "read-only");
    assert_fails(!tl_from_dlpack(&cases[1], NULL), TL_ERR_UNSUPPORTED, "DLPack 2.0");
    assert_fails(!tl_from_dlpack(&cases[2], NULL), TL_ERR_UNSUPPORTED, "4 lanes");
    assert_fails(!tl_from_dlpack(&cases[3], NULL), TL_ERR_UNSUPPORTED, "type 8");
    assert_fails(!tl_from_dlpack(&cases[4], NULL), TL_ERR_VALUE, "aligned");
    assert_fails(!tl_from_dlpack(&cases[5], NULL), TL_ERR_VALUE, "passes the last address");
    assert_fails(!tl_from_dlpack(&cases[6], NULL), TL_ERR_VALUE, "leaves the range of addresses");
    tl_scope_close(scope);
    assert_int_equal(deletions, 7);
}

static tl_status move_and_lend(void)
{
    static double memory[2];
    tl_tensor *x = VALUES(1, 2);
    if (tl_move_storage(x, memory, TL_NO_PAYLOAD))
        return tl_last_status();
    return tl_from_dlpack(tl_to_dlpack(tl_storage_bytes(x), false), NULL) ? TL_OK
                                                                          : tl_last_status();
}

TEST(a_failed_allocation_is_reported_and_leaks_nothing)
{
    sweep_allocation_faults(move_and_lend);
}
