/* Stacks of recurrent layers, and their cells: the checks, and what goes between the layers. */
#include <tallow/recurrent.h>

#include "ops/common/operator.h"
#include "ops/common/result_layout.h"
#include "ops/recurrent/recurrence.h"

static const struct {
    const char *name, *cell_name;
} modes[] = {
    [TL_CELL_TANH] = {"rnn_tanh", "rnn_tanh_cell"},
    [TL_CELL_RELU] = {"rnn_relu", "rnn_relu_cell"},
    [TL_CELL_LSTM] = {"lstm", "lstm_cell"},
    [TL_CELL_GRU] = {"gru", "gru_cell"},
};

/* -1 if there is none. */
static int kind_named(const char *mode)
{
    for (int kind = 0; mode && kind < TL_COUNT_OF(modes); kind++)
        if (strcmp(mode, modes[kind].name) == 0)
            return kind;
    return -1;
}

/* A "run" is one layer in one direction. */
typedef struct {
    tl_cell_kind kind;
    bool is_cell;
    int64_t layers;
    int directions;
    tl_tensor *input;
    tl_tensors params;
    tl_schedule *schedule;

    int runs, params_per_run, state_count;
    bool has_biases, projects;
    int64_t hidden, outputs;
    tl_tensor *state[2];
} stack;

static tl_status check_arguments(const char *mode, tl_tensor *input, tl_tensors hx,
                                 tl_tensors params)
{
    if (!TL_PRESENT(input) || !tl_list_present(hx) || !tl_list_present(params))
        return tl_failure();
    if (kind_named(mode) < 0)
        return tl_fail(
            TL_ERR_VALUE,
            "mode is \"%s\", but must be \"lstm\", \"gru\", \"rnn_tanh\" or \"rnn_relu\"",
            mode ? mode : "");
    return tl_check_kind(input, "input", TL_FLOATING);
}

static tl_status check_shape(const tl_tensor *tensor, const char *role, tl_ints shape)
{
    return tl_ints_equal(tl_shape_of(tensor), shape)
               ? TL_OK
               : tl_fail(TL_ERR_SHAPE, "%s is %s, but must be %s", role,
                         tl_shape_string(tensor).text, tl_ints_string(shape).text);
}

/* Takes the sizes from the first run's parameters. */
static tl_status measure(stack *s)
{
    int count = s->params.count, gates = tl_gate_count(s->kind);
    bool is_even = s->layers > 0 && s->layers <= count && count % (s->layers * s->directions) == 0;
    s->runs = is_even ? (int)s->layers * s->directions : 0;
    s->params_per_run = is_even ? count / s->runs : 0;
    s->has_biases = s->params_per_run >= 4;
    s->projects = s->params_per_run % 2;
    s->state_count = s->kind == TL_CELL_LSTM ? 2 : 1;
    if (s->params_per_run < 2 || s->params_per_run > 5 || (s->projects && s->kind != TL_CELL_LSTM))
        return tl_fail(TL_ERR_ARGUMENT,
                       "got %d parameters for %" PRId64 " layers in %d directions, but each needs "
                       "two weights, two biases or none, and in an LSTM one projection or none",
                       count, s->layers, s->directions);
    const tl_tensor *weight = s->params.items[1];
    if (weight->layout.ndim != 2 || tl_size(weight, 0) % gates || (s->projects && !weight->numel))
        return tl_fail(TL_ERR_SHAPE, "weight_hh is %s, but must be [%d * hidden, outputs]",
                       tl_shape_string(weight).text, gates);
    s->hidden = tl_size(weight, 0) / gates;
    s->outputs = s->projects ? tl_size(weight, 1) : s->hidden;
    return TL_OK;
}

static tl_status check_parameters(const stack *s)
{
    int64_t width = s->hidden * tl_gate_count(s->kind);
    for (int run = 0; run < s->runs; run++) {
        tl_tensor *const *own = s->params.items + (int64_t)run * s->params_per_run;
        bool is_first = run < s->directions, overflow = false;
        if (is_first && own[0]->layout.ndim == 2 && tl_size(own[0], 1) != tl_size(s->input, -1))
            return tl_fail(TL_ERR_SHAPE,
                           "input %s has %" PRId64 " features, but weight_ih %s needs %" PRId64,
                           tl_shape_string(s->input).text, tl_size(s->input, -1),
                           tl_shape_string(own[0]).text, tl_size(own[0], 1));
        int64_t inputs =
            is_first ? tl_size(s->input, -1) : tl_checked_mul(s->outputs, s->directions, &overflow);
        TL_TRY(check_shape(own[0], "weight_ih", TL_INTS(width, inputs)));
        TL_TRY(check_shape(own[1], "weight_hh", TL_INTS(width, s->outputs)));
        if (s->has_biases) {
            TL_TRY(check_shape(own[2], "bias_ih", TL_INTS(width)));
            TL_TRY(check_shape(own[3], "bias_hh", TL_INTS(width)));
        }
        if (s->projects)
            TL_TRY(check_shape(own[s->params_per_run - 1], "weight_hr",
                               TL_INTS(s->outputs, s->hidden)));
    }
    return TL_OK;
}

static tl_status take_state(stack *s, tl_tensors hx)
{
    if (hx.count != 0 && hx.count != s->state_count)
        return tl_fail(TL_ERR_ARGUMENT, "the state has %d tensors, but needs %d", hx.count,
                       s->state_count);
    s->state[1] = TL_NONE;
    for (int i = 0; i < s->state_count; i++) {
        int64_t sizes[] = {s->runs, s->schedule->batch, i == 0 ? s->outputs : s->hidden};
        tl_ints shape = {sizes + s->is_cell, 3 - s->is_cell};
        s->state[i] =
            hx.count ? hx.items[i] : tl_zeros_on_device_of(s->input, s->input->dtype, shape);
        TL_TRY(tl_check_floating(s->state[i], "the state"));
        TL_TRY(check_shape(s->state[i], i == 0 ? "the hidden state" : "the cell state", shape));
    }
    return TL_OK;
}

/* Results have the dtypes of the state. In PyTorch that is lowered where it comes straight from a
 * product, and in a plain LSTM, which is one operator there. */
static void autocast(const tl_call *call, stack *s)
{
    bool is_lowered = tl_gate_count(s->kind) == 1 || (s->kind == TL_CELL_LSTM && !s->is_cell &&
                                                      !s->projects && !s->schedule->is_packed);
    TL_AUTOCAST_STEP(call, "rnn", &s->input);
    TL_IF_AUTOCASTING(call, tl_autocast_list("rnn", &s->params));
    TL_AUTOCAST_STEP(call, is_lowered || s->projects ? "rnn" : "gated_state", &s->state[0]);
    TL_AUTOCAST_STEP(call, is_lowered ? "rnn" : "gated_state", &s->state[1]);
}

static tl_status check_operands(const stack *s)
{
    if (!TL_PRESENT(s->input) || !tl_list_present(s->params))
        return tl_failure();
    for (int i = 0; i < s->params.count + s->state_count; i++) {
        bool is_state = i >= s->params.count;
        tl_tensor *operand = is_state ? s->state[i - s->params.count] : s->params.items[i];
        const tl_device *device;
        TL_TRY(tl_status_of(operand));
        TL_TRY(tl_common_device(TL_TENSORS(s->input, operand), &device));
        bool may_differ = is_state && tl_is_autocasting &&
                          tl_compute_dtype(operand->dtype) == tl_compute_dtype(s->input->dtype);
        if (!may_differ)
            TL_TRY(tl_check_same_dtype(s->input, operand, is_state ? "the state" : "a parameter"));
    }
    return TL_OK;
}

static tl_status prepare(const tl_call *call, stack *s, tl_tensors hx)
{
    TL_TRY(tl_status_of(s->schedule));
    TL_TRY(measure(s));
    TL_TRY(check_parameters(s));
    TL_TRY(take_state(s, hx));
    autocast(call, s);
    return check_operands(s);
}

/* The series h and c of one run, from the wide series `x`. Programs may write to what PyTorch would
 * not have saved: the results, the biases, and an input whose weight is frozen. */
static tl_tensors run_one(const stack *s, int run, tl_tensor *x, tl_tensor *h0, tl_tensor *c0)
{
    TL_OPERATOR(NULL);
    tl_tensor *const *own = s->params.items + (int64_t)run * s->params_per_run;
    tl_tensor *t[TL_LAYER_SAVED] = {
        [TL_LAYER_INPUT] = tl_requires_grad(own[0]) ? x : tl_as_if_copied(x),
        [TL_LAYER_H0] = tl_requires_grad(own[1]) ? tl_widen(h0) : tl_as_if_copied(tl_widen(h0)),
        [TL_LAYER_C0] = tl_widen(c0),
        [TL_LAYER_WEIGHT_IH] = tl_widen(own[0]),
        [TL_LAYER_WEIGHT_HH] = tl_widen(own[1]),
        [TL_LAYER_BIAS_IH] = s->has_biases ? tl_as_if_copied(tl_widen(own[2])) : TL_NONE,
        [TL_LAYER_BIAS_HH] = s->has_biases ? tl_as_if_copied(tl_widen(own[3])) : TL_NONE,
        [TL_LAYER_WEIGHT_HR] = s->projects ? tl_widen(own[s->params_per_run - 1]) : TL_NONE,
    };
    if (tl_run_recurrence(s->kind, s->schedule, t))
        return TL_FAILED_LIST;
    return TL_LIST_RESULT(tl_list_of((tl_tensors){t + TL_LAYER_HIDDEN, s->state_count}));
}

static tl_tensor *initial_state(const stack *s, int part, int run)
{
    return part < s->state_count ? tl_select(s->state[part], 0, run) : TL_NONE;
}

/* Adds each run's final h and c to `finals`, which has all the h first. */
static tl_tensor *run_layer(const stack *s, int layer, tl_tensor *x, bool reverse,
                            tl_tensor **finals)
{
    TL_OPERATOR(NULL);
    tl_tensor *outputs[2] = {0};
    for (int direction = 0; direction < s->directions; direction++) {
        int run = layer * s->directions + direction;
        s->schedule->is_reversed = reverse || direction == 1;
        tl_tensors series = run_one(s, run, x, initial_state(s, 0, run), initial_state(s, 1, run));
        if (series.count < 0)
            return NULL;
        outputs[direction] = series.items[0];
        for (int part = 0; part < s->state_count; part++)
            finals[part * s->runs + run] =
                tl_retain(tl_final_states(s->schedule, series.items[part]));
    }
    return TL_RESULT(s->directions == 2 ? tl_cat((tl_tensors){outputs, 2}, 1) : outputs[0]);
}

static tl_tensor *as_result(const stack *s, int part, tl_tensor *wide, bool is_saved)
{
    tl_tensor *result = tl_cast(wide, s->state[part]->dtype);
    return is_saved && result == wide ? tl_as_if_copied(result) : result;
}

static tl_tensor **run_stack(const stack *s, const tl_rnn_options *options)
{
    const tl_schedule *schedule = s->schedule;
    bool is_transposed = options->batch_first && !schedule->is_packed;
    tl_tensor *x = is_transposed ? tl_transpose(s->input, 0, 1) : s->input;
    x = tl_widen(schedule->is_packed ? x : tl_flatten(x, 0, 1));
    tl_tensor **finals = tl_list_new((int64_t)s->runs * s->state_count);
    for (int layer = 0; finals && x && layer < s->layers; layer++) {
        tl_scope scope = tl_scope_open();
        x = layer > 0 ? tl_dropout(x, options->dropout, true) : x;
        x = tl_scope_return(scope, run_layer(s, layer, x, options->reverse, finals));
    }
    if (!finals || !x)
        return NULL;
    tl_tensor *results[3] = {as_result(s, 0, x, s->directions == 1)};
    if (!schedule->is_packed) {
        tl_tensor *y = tl_unflatten(results[0], 0, TL_INTS(schedule->steps, schedule->batch));
        results[0] = tl_unlink_view(is_transposed ? tl_transpose(y, 0, 1) : y);
    }
    for (int part = 0; part < s->state_count; part++) {
        tl_tensors own = {finals + (int64_t)part * s->runs, s->runs};
        results[1 + part] = as_result(s, part, tl_stack(own, 0), false);
    }
    return tl_list_of((tl_tensors){results, 1 + s->state_count});
}

static tl_schedule *schedule_for(tl_tensor *input, tl_tensor *batch_sizes,
                                 const tl_rnn_options *options)
{
    if (!(options->dropout >= 0 && options->dropout <= 1))
        return tl_fail_null(TL_ERR_ARGUMENT, "dropout is %g, but must be from 0 to 1",
                            options->dropout);
    if (options->reverse && options->bidirectional)
        return tl_fail_null(TL_ERR_ARGUMENT, "got both reverse and bidirectional, but takes one");
    if (batch_sizes != TL_NONE)
        return input->layout.ndim == 2
                   ? tl_packed_schedule(batch_sizes, input)
                   : tl_fail_null(TL_ERR_SHAPE, "packed input is %s, but must be [rows, features]",
                                  tl_shape_string(input).text);
    if (input->layout.ndim != 3 || tl_size(input, options->batch_first) == 0)
        return tl_fail_null(TL_ERR_SHAPE, "input is %s, but must be [%s, features] with a step",
                            tl_shape_string(input).text,
                            options->batch_first ? "batch, steps" : "steps, batch");
    return tl_full_schedule(tl_size(input, options->batch_first),
                            tl_size(input, !options->batch_first));
}

tl_tensors tl_rnn(const char *mode, tl_tensor *input, tl_tensor *batch_sizes, tl_tensors hx,
                  tl_tensors params, const tl_rnn_options *options)
{
    static const tl_rnn_options defaults;
    int kind = kind_named(mode);
    TL_OPERATOR(kind < 0 ? "rnn" : modes[kind].name);
    options = options ? options : &defaults;
    if (check_arguments(mode, input, hx, params))
        return TL_FAILED_LIST;
    stack s = {
        .kind = (tl_cell_kind)kind,
        .layers = tl_int_or(options->num_layers, 1),
        .directions = options->bidirectional ? 2 : 1,
        .input = input,
        .params = params,
        .schedule = schedule_for(input, batch_sizes, options),
    };
    return TL_LIST_RESULT(prepare(&this_call, &s, hx) ? NULL : run_stack(&s, options));
}

tl_tensors tl_rnn_cell(const char *mode, tl_tensor *input, tl_tensors hx, tl_tensors params)
{
    int kind = kind_named(mode);
    TL_OPERATOR(kind < 0 ? "rnn_cell" : modes[kind].cell_name);
    if (check_arguments(mode, input, hx, params))
        return TL_FAILED_LIST;
    stack s = {
        .kind = (tl_cell_kind)kind,
        .is_cell = true,
        .layers = 1,
        .directions = 1,
        .input = input,
        .params = params,
        .schedule = input->layout.ndim == 2
                        ? tl_full_schedule(1, tl_size(input, 0))
                        : tl_fail_null(TL_ERR_SHAPE, "input is %s, but must be [batch, features]",
                                       tl_shape_string(input).text),
    };
    if (prepare(&this_call, &s, hx))
        return TL_FAILED_LIST;
    tl_tensors wide = run_one(&s, 0, tl_widen(s.input), s.state[0], s.state[1]);
    tl_tensor **next = wide.count < 0 ? NULL : tl_list_new(wide.count);
    for (int part = 0; next && part < wide.count; part++) {
        tl_tensor *result = as_result(&s, part, wide.items[part], true);
        next[part] = tl_retain(kind == TL_CELL_GRU ? tl_laid_out_like(result, s.state[0]) : result);
    }
    return TL_LIST_RESULT(next);
}
