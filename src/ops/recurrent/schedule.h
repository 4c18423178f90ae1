/* Which rows of a batch of sequences belong to which step. A series is a matrix with such rows. */
#ifndef TALLOW_OPS_RECURRENT_SCHEDULE_H
#define TALLOW_OPS_RECURRENT_SCHEDULE_H

#include "tensor/tensor.h"

/* Plain data, so that a node can copy it. */
typedef struct {
    int64_t steps, batch;
    bool is_packed;
    bool is_reversed; /* the last step takes the first turn */
    int64_t starts[]; /* if packed: the first row of each step, and then the number of rows */
} tl_schedule;

typedef struct {
    int64_t first, count;
} tl_step_rows;

/* These two belong to the innermost scope. The second checks `batch_sizes` against `data`. */
tl_schedule *tl_full_schedule(int64_t steps, int64_t batch);
tl_schedule *tl_packed_schedule(tl_tensor *batch_sizes, const tl_tensor *data);

static inline size_t tl_schedule_size(const tl_schedule *schedule)
{
    return sizeof *schedule + (size_t)(schedule->is_packed ? schedule->steps + 1 : 0) * 8;
}

static inline int64_t tl_step_of_turn(const tl_schedule *schedule, int64_t turn)
{
    return schedule->is_reversed ? schedule->steps - 1 - turn : turn;
}

/* No rows, before the first turn and after the last. */
tl_step_rows tl_rows_of_turn(const tl_schedule *schedule, int64_t turn);

/* An alias of those rows, with no history. TL_NONE passes through. */
tl_tensor *tl_alias_rows(tl_tensor *series, tl_step_rows rows);

/* The rest are differentiable. */

/* A piece of `series` for each step. TL_NONE gives the empty list. */
tl_tensors tl_split_steps(const tl_schedule *schedule, tl_tensor *series);

/* For each row of a series of states, the state that its turn started from. */
tl_tensor *tl_states_before(const tl_schedule *schedule, tl_tensor *series, tl_tensor *initial);

/* For each sequence, the state after its last turn. */
tl_tensor *tl_final_states(const tl_schedule *schedule, tl_tensor *series);

/* `count` row numbers as an index, on the device of `model`. */
tl_tensor *tl_row_index(const tl_tensor *model, const int64_t *rows, int64_t count);

/* Reads a vector of counts, which must be positive and must not increase, into the scope. */
const int64_t *tl_read_descending(tl_tensor *counts, const char *role, const char *advice);

#endif
