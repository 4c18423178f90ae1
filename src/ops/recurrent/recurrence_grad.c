/* Backpropagation through time: by the fused kernel, or by a formula that is differentiable. */
#include "ops/common/formula.h"
#include "ops/recurrent/recurrence.h"

typedef struct {
    tl_cell_kind kind;
    const tl_schedule *schedule;
    tl_tensor *const *saved;
    bool projects, needs_h0;

    /* Series, or TL_NONE. */
    tl_tensor *d_output, *d_cell, *h_before, *carry;

    /* What the way back through the steps finds: four series, of which the last two are only for a
     * projection, and the initial state's gradients. */
    tl_tensor *d_from_input, *d_from_hidden, *d_projected, *unprojected;
    tl_tensor *dh, *dc;
} backward_pass;

static tl_tensor *zeros_like(const tl_tensor *model)
{
    return tl_zeros_on_device_of(model, model->dtype, tl_shape_of(model));
}

static tl_tensor *empty_like(const tl_tensor *model)
{
    return tl_new_on_device_of(model, model->dtype, tl_shape_of(model));
}

static tl_tensor *with_contiguous_rows(tl_tensor *series)
{
    return tl_exists(series) && series->layout.strides[1] != 1
               ? tl_contiguous(series, TL_CONTIGUOUS_FORMAT)
               : series;
}

static tl_tensor *plus(tl_tensor *sum, tl_tensor *optional)
{
    return optional == TL_NONE ? sum : tl_add(sum, optional);
}

/* Updates the first rows of dh and dc in place. The others belong to sequences that have no such
 * turn, and wait. A GRU has no c, and uses dc for the part of dh that goes around the weights. */
static tl_status take_fused_turn(const backward_pass *pass, int64_t turn, tl_tensor *weight,
                                 tl_tensor *projection)
{
    TL_OPERATOR(NULL);
    tl_step_rows rows = tl_rows_of_turn(pass->schedule, turn), active = {0, rows.count};
    tl_tensor *dh = tl_alias_rows(pass->dh, active), *d_carry = tl_alias_rows(pass->dc, active);
    tl_tensor *d_hidden = dh, *d_output = tl_alias_rows(pass->d_output, rows);
    if (pass->projects) {
        tl_tensor *whole = plus(dh, d_output);
        TL_TRY(tl_copy_values(tl_alias_rows(pass->d_projected, rows), whole));
        d_hidden = tl_matmul(whole, projection);
        d_output = TL_NONE;
    }
    bool is_gru = pass->kind == TL_CELL_GRU;
    tl_tensor *d_from_input = tl_alias_rows(pass->d_from_input, rows);
    tl_tensor *d_from_hidden = is_gru ? tl_alias_rows(pass->d_from_hidden, rows) : d_from_input;
    TL_TRY(tl_launch_named(
        TL_KERNEL_RNN_STEP_GRAD, pass->saved[TL_LAYER_H0]->dtype,
        TL_TENSORS([TL_RNN_GRAD_D_FROM_INPUT] = d_from_input,
                   [TL_RNN_GRAD_D_FROM_HIDDEN] = is_gru ? d_from_hidden : TL_NONE,
                   [TL_RNN_GRAD_D_CARRY] = d_carry, [TL_RNN_GRAD_D_HIDDEN] = d_hidden,
                   [TL_RNN_GRAD_D_OUTPUT] = d_output,
                   [TL_RNN_GRAD_D_CELL] = tl_alias_rows(pass->d_cell, rows),
                   [TL_RNN_GRAD_GATES] = tl_alias_rows(pass->saved[TL_LAYER_GATES], rows),
                   [TL_RNN_GRAD_MEMO] = tl_alias_rows(pass->saved[TL_LAYER_MEMO], rows),
                   [TL_RNN_GRAD_CARRY] = tl_alias_rows(pass->carry, rows)),
        &pass->kind));
    if (turn == 0 && !pass->needs_h0)
        return TL_OK;
    return tl_multiply_into(dh, d_from_hidden, weight, is_gru ? d_carry : TL_NONE);
}

static tl_status go_back_fused(backward_pass *pass)
{
    tl_tensor *const *saved = pass->saved, *gates = saved[TL_LAYER_GATES];
    if (tl_is_recording() || gates == TL_NONE)
        return TL_ERR_UNSUPPORTED;
    pass->d_output = with_contiguous_rows(pass->d_output);
    pass->d_cell = with_contiguous_rows(pass->d_cell);
    pass->carry = with_contiguous_rows(pass->carry);
    pass->d_from_input = empty_like(gates);
    pass->d_from_hidden = pass->kind == TL_CELL_GRU ? empty_like(gates) : pass->d_from_input;
    pass->dh = zeros_like(saved[TL_LAYER_H0]);
    pass->dc = pass->kind == TL_CELL_LSTM  ? zeros_like(saved[TL_LAYER_C0])
               : pass->kind == TL_CELL_GRU ? zeros_like(saved[TL_LAYER_H0])
                                           : TL_NONE;
    if (pass->projects) {
        int64_t hidden = tl_size(gates, 1) / 4;
        pass->d_projected = empty_like(saved[TL_LAYER_HIDDEN]);
        pass->unprojected =
            tl_mul(tl_narrow(gates, 1, 3 * hidden, hidden), tl_tanh(saved[TL_LAYER_MEMO]));
    }
    TL_OPERATOR(NULL);
    tl_tensor *weight = tl_for_every_step(pass->schedule, saved[TL_LAYER_WEIGHT_HH]);
    tl_tensor *projection = tl_for_every_step(pass->schedule, saved[TL_LAYER_WEIGHT_HR]);
    for (int64_t turn = pass->schedule->steps - 1; turn >= 0; turn--)
        TL_TRY(take_fused_turn(pass, turn, weight, projection));
    return TL_OK;
}

/* The local derivatives of every step, which depend only on the forward pass. Those of the gates'
 * two terms multiply dh, or dc for an LSTM's first three gates. */
typedef struct {
    tl_tensor *from_input, *from_hidden;
    tl_tensor *cell, *carry; /* of h by c, and of the carried state by the one before */
} slopes;

static tl_tensor *one_minus(tl_tensor *x)
{
    return tl_sub(tl_number(1), x);
}

static tl_tensor *through_sigmoid(tl_tensor *y, tl_tensor *factor)
{
    return tl_mul(factor, tl_mul(y, one_minus(y)));
}

static tl_tensor *through_tanh(tl_tensor *y, tl_tensor *factor)
{
    return tl_mul(factor, one_minus(tl_mul(y, y)));
}

static slopes slopes_of(tl_cell_kind kind, tl_cell_values cell, tl_tensor *carry)
{
    if (kind == TL_CELL_LSTM) {
        tl_tensor *i = cell.gates[0], *f = cell.gates[1], *g = cell.gates[2], *o = cell.gates[3];
        tl_tensor *shown = tl_tanh(cell.memo);
        tl_tensor *all = tl_cat(TL_TENSORS(through_sigmoid(i, g), through_sigmoid(f, carry),
                                           through_tanh(g, i), through_sigmoid(o, shown)),
                                1);
        return (slopes){all, all, through_tanh(shown, o), f};
    }
    if (kind == TL_CELL_GRU) {
        tl_tensor *r = cell.gates[0], *z = cell.gates[1], *n = cell.gates[2];
        tl_tensor *dn = through_tanh(n, one_minus(z)), *dz = through_sigmoid(z, tl_sub(carry, n));
        tl_tensor *dr = through_sigmoid(r, tl_mul(dn, cell.memo));
        return (slopes){tl_cat(TL_TENSORS(dr, dz, dn), 1),
                        tl_cat(TL_TENSORS(dr, dz, tl_mul(dn, r)), 1), TL_NONE, z};
    }
    tl_tensor *h = cell.hidden;
    tl_tensor *slope = kind == TL_CELL_TANH ? through_tanh(h, tl_number(1))
                                            : tl_cast(tl_ne(h, tl_number(0)), tl_dtype_of(h));
    return (slopes){slope, slope, TL_NONE, TL_NONE};
}

/* Each series is split once, since a slice for each step would cost quadratic time in the next
 * derivative. The lists that are written own their items. */
typedef struct {
    tl_tensors d_output, d_cell, from_hidden, cell, carry;
    tl_tensor **d_state; /* dh and dc */
    tl_tensor **d_gates, **d_projected;
} steps;

static tl_tensor *piece(tl_tensors pieces, int64_t step)
{
    return pieces.count > 0 ? pieces.items[step] : pieces.count == 0 ? TL_NONE : NULL;
}

static tl_tensor *first_rows(tl_tensor *matrix, int64_t count)
{
    return tl_size(matrix, 0) == count ? matrix : tl_narrow(matrix, 0, 0, count);
}

static tl_status replace_first_rows(tl_tensor **slot, tl_tensor *rows)
{
    TL_TRY(tl_status_of(rows));
    int64_t count = tl_size(rows, 0), rest = tl_size(*slot, 0) - count;
    tl_tensor *whole = rest ? tl_cat(TL_TENSORS(rows, tl_narrow(*slot, 0, count, rest)), 0) : rows;
    tl_release(*slot);
    return tl_status_of(*slot = tl_retain(whole));
}

static tl_status take_turn(const backward_pass *pass, const steps *s, int64_t turn)
{
    TL_OPERATOR(NULL);
    int64_t step = tl_step_of_turn(pass->schedule, turn);
    int64_t count = tl_rows_of_turn(pass->schedule, turn).count;
    tl_tensor *dh = plus(first_rows(s->d_state[0], count), piece(s->d_output, step));
    if (pass->projects) {
        s->d_projected[step] = tl_retain(dh);
        dh = tl_matmul(dh, pass->saved[TL_LAYER_WEIGHT_HR]);
    }
    tl_tensor *d_gates = dh, *direct = TL_NONE;
    if (pass->kind == TL_CELL_LSTM) {
        tl_tensor *dc = tl_add(first_rows(s->d_state[1], count), tl_mul(dh, piece(s->cell, step)));
        dc = plus(dc, piece(s->d_cell, step));
        d_gates = tl_cat(TL_TENSORS(dc, dc, dc, dh), 1);
        TL_TRY(replace_first_rows(&s->d_state[1], tl_mul(dc, piece(s->carry, step))));
    } else if (pass->kind == TL_CELL_GRU) {
        d_gates = tl_cat(TL_TENSORS(dh, dh, dh), 1);
        direct = tl_mul(dh, piece(s->carry, step));
    }
    s->d_gates[step] = tl_retain(d_gates);
    tl_tensor *d_from_hidden = tl_mul(d_gates, piece(s->from_hidden, step));
    return replace_first_rows(
        &s->d_state[0], plus(tl_matmul(d_from_hidden, pass->saved[TL_LAYER_WEIGHT_HH]), direct));
}

/* Computes the gates again, for all steps at once, from the node's own inputs and outputs. */
static tl_status go_back_by_formula(backward_pass *pass)
{
    tl_tensor *const *saved = pass->saved;
    const tl_schedule *schedule = pass->schedule;
    tl_cell_values cell = tl_cell_formula(
        pass->kind,
        tl_linear(saved[TL_LAYER_INPUT], saved[TL_LAYER_WEIGHT_IH], saved[TL_LAYER_BIAS_IH]),
        tl_linear(pass->h_before, saved[TL_LAYER_WEIGHT_HH], saved[TL_LAYER_BIAS_HH]), pass->carry);
    slopes local = slopes_of(pass->kind, cell, pass->carry);
    steps s = {
        .d_output = tl_split_steps(schedule, pass->d_output),
        .d_cell = tl_split_steps(schedule, pass->d_cell),
        .from_hidden = tl_split_steps(schedule, local.from_hidden),
        .cell = tl_split_steps(schedule, local.cell),
        .carry = tl_split_steps(schedule, local.carry),
        .d_state = tl_list_of(
            TL_TENSORS(zeros_like(saved[TL_LAYER_H0]),
                       zeros_like(saved[pass->kind == TL_CELL_LSTM ? TL_LAYER_C0 : TL_LAYER_H0]))),
        .d_gates = tl_list_new(schedule->steps),
        .d_projected = tl_list_new(schedule->steps),
    };
    if (!s.d_state || !s.d_gates || !s.d_projected)
        return tl_failure();
    for (int64_t turn = schedule->steps - 1; turn >= 0; turn--)
        TL_TRY(take_turn(pass, &s, turn));

    tl_tensor *d_gates = tl_cat((tl_tensors){s.d_gates, (int)schedule->steps}, 0);
    pass->d_from_input = tl_mul(d_gates, local.from_input);
    pass->d_from_hidden =
        pass->kind == TL_CELL_GRU ? tl_mul(d_gates, local.from_hidden) : pass->d_from_input;
    if (pass->projects)
        pass->d_projected = tl_cat((tl_tensors){s.d_projected, (int)schedule->steps}, 0);
    pass->unprojected = cell.hidden;
    pass->dh = s.d_state[0];
    pass->dc = s.d_state[1];
    return TL_OK;
}

static tl_tensor *operand_grad(const backward_pass *pass, const tl_backward_context *ctx, int input)
{
    switch (input) {
    case TL_LAYER_INPUT: return tl_matmul(pass->d_from_input, ctx->saved[TL_LAYER_WEIGHT_IH]);
    case TL_LAYER_H0: return pass->dh;
    case TL_LAYER_C0: return pass->dc;
    case TL_LAYER_WEIGHT_IH: return tl_matmul(tl_t(pass->d_from_input), ctx->saved[TL_LAYER_INPUT]);
    case TL_LAYER_WEIGHT_HH: return tl_matmul(tl_t(pass->d_from_hidden), pass->h_before);
    case TL_LAYER_BIAS_IH: return tl_sum_along(pass->d_from_input, 0);
    case TL_LAYER_BIAS_HH:
        return pass->kind != TL_CELL_GRU && ctx->needs[TL_LAYER_BIAS_IH]
                   ? tl_clone(ctx->results[TL_LAYER_BIAS_IH], TL_PRESERVE_FORMAT)
                   : tl_sum_along(pass->d_from_hidden, 0);
    default: return tl_matmul(tl_t(pass->d_projected), pass->unprojected);
    }
}

static tl_status skip_empty_steps(backward_pass *pass)
{
    tl_tensor *const *saved = pass->saved, *hidden = saved[TL_LAYER_HIDDEN];
    pass->d_from_input = pass->d_from_hidden = tl_new_on_device_of(
        hidden, hidden->dtype, TL_INTS(tl_size(hidden, 0), tl_size(saved[TL_LAYER_WEIGHT_HH], 0)));
    pass->h_before = pass->d_projected = hidden;
    pass->unprojected = saved[TL_LAYER_MEMO];
    pass->dh = saved[TL_LAYER_H0];
    pass->dc = saved[TL_LAYER_C0];
    return TL_OK;
}

static tl_status go_back(backward_pass *pass)
{
    tl_tensor *const *saved = pass->saved;
    if (saved[TL_LAYER_HIDDEN]->numel == 0)
        return skip_empty_steps(pass);
    pass->h_before = tl_states_before(pass->schedule, saved[TL_LAYER_HIDDEN], saved[TL_LAYER_H0]);
    pass->carry = pass->kind == TL_CELL_LSTM
                      ? tl_states_before(pass->schedule, saved[TL_LAYER_MEMO], saved[TL_LAYER_C0])
                  : pass->kind == TL_CELL_GRU ? pass->h_before
                                              : TL_NONE;
    tl_status status = go_back_fused(pass);
    return status == TL_ERR_UNSUPPORTED ? go_back_by_formula(pass) : status;
}

tl_status tl_recurrence_grads(tl_cell_kind kind, const tl_backward_context *ctx)
{
    backward_pass pass = {
        .kind = kind,
        .schedule = ctx->args,
        .saved = ctx->saved,
        .projects = ctx->saved[TL_LAYER_WEIGHT_HR] != TL_NONE,
        .needs_h0 = ctx->needs[TL_LAYER_H0],
        .d_output = ctx->grads[0],
        .d_cell = kind == TL_CELL_LSTM ? ctx->grads[1] : TL_NONE,
    };
    TL_TRY(go_back(&pass));
    for (int i = 0; i < TL_LAYER_OPERANDS; i++)
        if (ctx->needs[i])
            TL_TRY(tl_status_of(ctx->results[i] = operand_grad(&pass, ctx, i)));
    return TL_OK;
}
