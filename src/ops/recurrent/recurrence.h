/* One layer in one direction over a whole batch of sequences, as one node.
 *
 * Only the products with the state are taken step by step. Those with the input, and the weights'
 * gradients, are one GEMM each over all steps. */
#ifndef TALLOW_OPS_RECURRENT_RECURRENCE_H
#define TALLOW_OPS_RECURRENT_RECURRENCE_H

#include "autograd/record.h"
#include "kernel/recurrent.h"
#include "ops/recurrent/schedule.h"

/* The node's inputs, which it saves too, and then what else it saves. */
enum {
    TL_LAYER_INPUT, /* a series */
    TL_LAYER_H0,
    TL_LAYER_C0,
    TL_LAYER_WEIGHT_IH,
    TL_LAYER_WEIGHT_HH,
    TL_LAYER_BIAS_IH,
    TL_LAYER_BIAS_HH,
    TL_LAYER_WEIGHT_HR,
    TL_LAYER_OPERANDS,
    TL_LAYER_HIDDEN = TL_LAYER_OPERANDS, /* the first output */
    TL_LAYER_MEMO,                       /* of kernel/recurrent.h; an LSTM's second output */
    TL_LAYER_GATES,                      /* activated, if the fused kernel ran */
    TL_LAYER_SAVED,
};

/* Fills in `tensors` after the operands, which are checked, on one device, and all float32 or all
 * float64. Absent ones are TL_NONE. */
tl_status tl_run_recurrence(tl_cell_kind kind, const tl_schedule *schedule,
                            tl_tensor *tensors[TL_LAYER_SAVED]);

/* The derivative of that, for a node whose arguments are the schedule. */
tl_status tl_recurrence_grads(tl_cell_kind kind, const tl_backward_context *ctx);

/* The formula of a step, for any number of rows. */
typedef struct {
    tl_tensor *gates[4]; /* activated */
    tl_tensor *memo, *hidden;
} tl_cell_values;

tl_cell_values tl_cell_formula(tl_cell_kind kind, tl_tensor *from_input, tl_tensor *from_hidden,
                               tl_tensor *carry);

/* `matrix` in the layout in which GEMM reads it fastest, if the steps are enough to repay a copy.
 */
tl_tensor *tl_for_every_step(const tl_schedule *schedule, tl_tensor *matrix);

/* out = a b + addend, with no history. The addend is TL_NONE or has the shape of `out`. */
tl_status tl_multiply_into(tl_tensor *out, tl_tensor *a, tl_tensor *b, tl_tensor *addend);

#endif
