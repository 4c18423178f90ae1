/* The elementwise part of one step of a recurrent layer: see <tallow/recurrent.h> for the formulas.
 *
 * TL_KERNEL_RNN_STEP       hidden, memo, gates; from_hidden, carry.
 *     `gates` holds the input's term of each gate, and is left with the activated gates.
 *
 * TL_KERNEL_RNN_STEP_GRAD  d_from_input, d_from_hidden, d_carry; d_hidden, d_output or absent,
 *                          d_cell or absent, gates, memo, carry.
 *     The gradient of `hidden` is d_hidden + d_output. For an LSTM that of `memo` is d_cell plus
 *     what d_carry holds at first. d_from_hidden is present only for a GRU: in the others it would
 *     equal d_from_input.
 *
 *                  gates    carry         memo
 *     tanh, relu   1        absent        absent
 *     LSTM         4        c, before     c, after
 *     GRU          3        h, before     the last gate's part of from_hidden
 *
 * The arrays for all gates are [batch, gates * hidden], and the rest [batch, hidden]. All have the
 * call's dtype. The parameter is a tl_cell_kind. A backend may decline, before it has written
 * anything.
 */
#ifndef TALLOW_KERNEL_RECURRENT_H
#define TALLOW_KERNEL_RECURRENT_H

#include "kernel/kernel.h"

typedef enum { TL_CELL_TANH, TL_CELL_RELU, TL_CELL_LSTM, TL_CELL_GRU } tl_cell_kind;

static inline int tl_gate_count(tl_cell_kind kind)
{
    return kind == TL_CELL_LSTM ? 4 : kind == TL_CELL_GRU ? 3 : 1;
}

enum { TL_RNN_HIDDEN, TL_RNN_MEMO, TL_RNN_GATES, TL_RNN_FROM_HIDDEN, TL_RNN_CARRY };

enum {
    TL_RNN_GRAD_D_FROM_INPUT,
    TL_RNN_GRAD_D_FROM_HIDDEN,
    TL_RNN_GRAD_D_CARRY,
    TL_RNN_GRAD_D_HIDDEN,
    TL_RNN_GRAD_D_OUTPUT,
    TL_RNN_GRAD_D_CELL,
    TL_RNN_GRAD_GATES,
    TL_RNN_GRAD_MEMO,
    TL_RNN_GRAD_CARRY,
};

#endif
