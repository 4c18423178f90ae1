#include "ops/recurrent/recurrence.h"

#include "autograd/flops.h"
#include "kernel/matmul.h"
#include "ops/common/operator.h"
#include "ops/linalg/matmul.h"

enum { MIN_STEPS_TO_COPY = 4, LINE_ELEMENTS = 16 };

tl_tensor *tl_for_every_step(const tl_schedule *schedule, tl_tensor *matrix)
{
    if (!tl_exists(matrix) || schedule->steps < MIN_STEPS_TO_COPY)
        return matrix;
    /* Rows an odd number of cache lines apart fall in different sets, so need no packing. */
    int64_t columns = tl_size(matrix, 1);
    int64_t stride = (tl_divide_up(columns, LINE_ELEMENTS) | 1) * LINE_ELEMENTS;
    tl_tensor *room =
        tl_new_on_device_of(matrix, matrix->dtype, TL_INTS(tl_size(matrix, 0), stride));
    tl_tensor *copy = tl_narrow(room, 1, 0, columns);
    return tl_result_if_ok(tl_copy_values(copy, matrix), copy);
}

tl_status tl_multiply_into(tl_tensor *out, tl_tensor *a, tl_tensor *b, tl_tensor *addend)
{
    if (!out || !a)
        return tl_failure();
    tl_count_flops(addend == TL_NONE ? "mm" : "addmm",
                   2 * (double)out->numel * (double)a->layout.shape[1]);
    return tl_launch_named(TL_KERNEL_MATMUL, out->dtype,
                           TL_TENSORS([TL_MATMUL_OUT] = out, [TL_MATMUL_A] = a, [TL_MATMUL_B] = b,
                                      [TL_MATMUL_ADDEND] = addend),
                           NULL);
}

static tl_tensor *gate(tl_tensor *all, int index, int64_t hidden)
{
    return tl_narrow(all, 1, index * hidden, hidden);
}

tl_cell_values tl_cell_formula(tl_cell_kind kind, tl_tensor *from_input, tl_tensor *from_hidden,
                               tl_tensor *carry)
{
    int64_t hidden = tl_size(from_input, 1) / tl_gate_count(kind);
    tl_tensor *sums = tl_add(from_input, from_hidden);
    if (kind == TL_CELL_LSTM) {
        tl_tensor *open = tl_sigmoid(sums), *g = tl_tanh(gate(sums, 2, hidden));
        tl_tensor *i = gate(open, 0, hidden), *f = gate(open, 1, hidden),
                  *o = gate(open, 3, hidden);
        tl_tensor *c = tl_add(tl_mul(f, carry), tl_mul(i, g));
        return (tl_cell_values){{i, f, g, o}, c, tl_mul(o, tl_tanh(c))};
    }
    if (kind == TL_CELL_GRU) {
        tl_tensor *open = tl_sigmoid(gate(sums, 0, 2 * hidden));
        tl_tensor *r = gate(open, 0, hidden), *z = gate(open, 1, hidden);
        tl_tensor *recalled = gate(from_hidden, 2, hidden);
        tl_tensor *n = tl_tanh(tl_add(gate(from_input, 2, hidden), tl_mul(r, recalled)));
        return (tl_cell_values){{r, z, n}, recalled, tl_add(n, tl_mul(z, tl_sub(carry, n)))};
    }
    tl_tensor *h = kind == TL_CELL_TANH ? tl_tanh(sums) : tl_relu(sums);
    return (tl_cell_values){{h}, TL_NONE, h};
}

typedef struct {
    tl_cell_kind kind;
    const tl_schedule *schedule;
    tl_tensor **tensors;
    tl_tensor *h0, *c0;
    tl_tensor *weight, *bias, *projection; /* as the right factor, and repeated for the batch */
    tl_tensor *from_hidden, *unprojected;  /* room for one step's */
    bool is_fused;
} forward_pass;

/* In reverse, the shorter sequences of a packed batch join later, from their initial state. */
static tl_tensor *state_before(const tl_schedule *schedule, int64_t turn, tl_tensor *series,
                               tl_tensor *initial)
{
    int64_t count = tl_rows_of_turn(schedule, turn).count;
    tl_step_rows last = tl_rows_of_turn(schedule, turn - 1);
    if (count <= last.count)
        return tl_alias_rows(series, (tl_step_rows){last.first, count});
    tl_tensor *joining = tl_alias_rows(initial, (tl_step_rows){last.count, count - last.count});
    return turn == 0 ? joining : tl_cat(TL_TENSORS(tl_alias_rows(series, last), joining), 0);
}

static tl_status run_cell(forward_pass *pass, tl_tensors operands)
{
    tl_tensor *const *t = operands.items;
    if (pass->is_fused) {
        tl_status status =
            tl_launch_named(TL_KERNEL_RNN_STEP, pass->h0->dtype, operands, &pass->kind);
        if (status != TL_ERR_UNSUPPORTED)
            return status;
        pass->is_fused = false;
    }
    tl_cell_values cell =
        tl_cell_formula(pass->kind, t[TL_RNN_GATES], t[TL_RNN_FROM_HIDDEN], t[TL_RNN_CARRY]);
    if (pass->kind == TL_CELL_LSTM)
        TL_TRY(tl_copy_values(t[TL_RNN_MEMO], cell.memo));
    return tl_copy_values(t[TL_RNN_HIDDEN], cell.hidden);
}

static tl_status take_turn(forward_pass *pass, int64_t turn)
{
    TL_OPERATOR(NULL);
    tl_tensor **t = pass->tensors;
    tl_step_rows rows = tl_rows_of_turn(pass->schedule, turn), active = {0, rows.count};
    tl_tensor *h = state_before(pass->schedule, turn, t[TL_LAYER_HIDDEN], pass->h0);
    tl_tensor *from_hidden = tl_alias_rows(pass->from_hidden, active);
    TL_TRY(tl_multiply_into(from_hidden, h, pass->weight, tl_alias_rows(pass->bias, active)));

    tl_tensor *carry = pass->kind == TL_CELL_LSTM
                           ? state_before(pass->schedule, turn, t[TL_LAYER_MEMO], pass->c0)
                       : pass->kind == TL_CELL_GRU ? h
                                                   : TL_NONE;
    bool projects = pass->projection != TL_NONE;
    tl_tensor *output = tl_alias_rows(t[TL_LAYER_HIDDEN], rows);
    tl_tensor *hidden = projects ? tl_alias_rows(pass->unprojected, active) : output;
    TL_TRY(run_cell(
        pass,
        TL_TENSORS([TL_RNN_HIDDEN] = hidden, [TL_RNN_MEMO] = tl_alias_rows(t[TL_LAYER_MEMO], rows),
                   [TL_RNN_GATES] = tl_alias_rows(t[TL_LAYER_GATES], rows),
                   [TL_RNN_FROM_HIDDEN] = from_hidden, [TL_RNN_CARRY] = carry)));
    return projects ? tl_multiply_into(output, hidden, pass->projection, TL_NONE) : TL_OK;
}

static tl_tensor *new_matrix(const tl_tensor *model, int64_t rows, int64_t columns)
{
    return tl_new_on_device_of(model, model->dtype, TL_INTS(rows, columns));
}

static tl_status run_forward(tl_cell_kind kind, const tl_schedule *schedule, tl_tensor **t)
{
    tl_tensor *x = t[TL_LAYER_INPUT], *bias = t[TL_LAYER_BIAS_HH];
    int64_t rows = tl_size(x, 0), width = tl_size(t[TL_LAYER_WEIGHT_HH], 0);
    int64_t hidden = width / tl_gate_count(kind), batch = schedule->batch;
    t[TL_LAYER_HIDDEN] = new_matrix(x, rows, tl_size(t[TL_LAYER_WEIGHT_HH], 1));
    t[TL_LAYER_MEMO] = tl_gate_count(kind) > 1 ? new_matrix(x, rows, hidden) : TL_NONE;
    t[TL_LAYER_GATES] =
        tl_multiply_matrices(x->dtype, x, tl_t(t[TL_LAYER_WEIGHT_IH]), t[TL_LAYER_BIAS_IH]);
    if (!t[TL_LAYER_HIDDEN] || !t[TL_LAYER_MEMO] || !t[TL_LAYER_GATES])
        return tl_failure();
    if (t[TL_LAYER_HIDDEN]->numel == 0)
        return TL_OK;

    TL_OPERATOR(NULL);
    bool projects = t[TL_LAYER_WEIGHT_HR] != TL_NONE;
    forward_pass pass = {
        .kind = kind,
        .schedule = schedule,
        .tensors = t,
        .h0 = tl_contiguous(t[TL_LAYER_H0], TL_CONTIGUOUS_FORMAT),
        .c0 = kind == TL_CELL_LSTM ? tl_contiguous(t[TL_LAYER_C0], TL_CONTIGUOUS_FORMAT) : TL_NONE,
        .weight = tl_for_every_step(schedule, tl_t(t[TL_LAYER_WEIGHT_HH])),
        .bias = bias == TL_NONE ? bias : tl_expand(bias, TL_INTS(batch, width)),
        .projection = projects ? tl_for_every_step(schedule, tl_t(t[TL_LAYER_WEIGHT_HR])) : TL_NONE,
        .from_hidden = new_matrix(x, batch, width),
        .unprojected = projects ? new_matrix(x, batch, hidden) : TL_NONE,
        .is_fused = true,
    };
    for (int64_t turn = 0; turn < schedule->steps; turn++)
        TL_TRY(take_turn(&pass, turn));
    if (!pass.is_fused) {
        t[TL_LAYER_GATES] = TL_NONE;
        t[TL_LAYER_MEMO] = kind == TL_CELL_LSTM ? t[TL_LAYER_MEMO] : TL_NONE;
    }
    return TL_OK;
}

static tl_status tanh_grads(const tl_backward_context *ctx)
{
    return tl_recurrence_grads(TL_CELL_TANH, ctx);
}

static tl_status relu_grads(const tl_backward_context *ctx)
{
    return tl_recurrence_grads(TL_CELL_RELU, ctx);
}

static tl_status lstm_grads(const tl_backward_context *ctx)
{
    return tl_recurrence_grads(TL_CELL_LSTM, ctx);
}

static tl_status gru_grads(const tl_backward_context *ctx)
{
    return tl_recurrence_grads(TL_CELL_GRU, ctx);
}

static const tl_derivative derivatives[] = {
    [TL_CELL_TANH] = {"RnnTanhBackward0", .grads = tanh_grads},
    [TL_CELL_RELU] = {"RnnReluBackward0", .grads = relu_grads},
    [TL_CELL_LSTM] = {"LstmBackward0", .grads = lstm_grads},
    [TL_CELL_GRU] = {"GruBackward0", .grads = gru_grads},
};

tl_status tl_run_recurrence(tl_cell_kind kind, const tl_schedule *schedule,
                            tl_tensor *tensors[TL_LAYER_SAVED])
{
    for (int i = 0; i < TL_LAYER_OPERANDS; i++)
        TL_TRY(tl_status_of(tensors[i]));
    bool was_enabled = tl_set_grad_enabled(false);
    tl_status status = run_forward(kind, schedule, tensors);
    tl_set_grad_enabled(was_enabled);
    TL_TRY(status);
    if (kind != TL_CELL_LSTM && kind != TL_CELL_GRU && tensors[TL_LAYER_GATES] != TL_NONE)
        tensors[TL_LAYER_GATES] = tensors[TL_LAYER_HIDDEN]; /* which has the same values */
    return tl_record_outputs((tl_tensors){tensors + TL_LAYER_HIDDEN, kind == TL_CELL_LSTM ? 2 : 1},
                             &(tl_node_spec){&derivatives[kind],
                                             {tensors, TL_LAYER_OPERANDS},
                                             {tensors, TL_LAYER_SAVED},
                                             schedule,
                                             tl_schedule_size(schedule)});
}
