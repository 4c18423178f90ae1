/* RNN, GRU and LSTM, a direction at a time. */
#include "io/onnx/ops/operator.h"

/* From MATRICES on are each direction's W and R, where tl_onnx_skip_reordering() found them. */
enum { X, W, R, BIAS, LENGTHS, FIRST_H, FIRST_C, MATRICES };
_Static_assert(MATRICES + 4 == ONNX_RECURRENT_OPERANDS, "two matrices in two directions");

typedef struct {
    const char *name, *mode;
    const char *activations[3];
    int gates, states;
    int order[4]; /* the place in ONNX of each of tl_rnn()'s gates */
} cell;

static const cell cells[] = {
    {"LSTM", "lstm", {"Sigmoid", "Tanh", "Tanh"}, 4, 2, {0, 2, 3, 1}},
    {"GRU", "gru", {"Sigmoid", "Tanh"}, 3, 1, {1, 0, 2}},
    {"RNN", "rnn_tanh", {"Tanh"}, 1, 1},
    {"RNN", "rnn_relu", {"Relu"}, 1, 1},
};

/* The cell with the node's activations in each direction, or NULL. */
static const cell *cell_of(const onnx_node *node)
{
    const onnx_attribute *given = tl_onnx_attribute(node, "activations");
    for (const cell *kind = cells; kind < cells + sizeof cells / sizeof *cells; kind++) {
        int count = kind->activations[2] ? 3 : kind->activations[1] ? 2 : 1;
        bool fits = tl_onnx_is(node, kind->name);
        for (int i = 0; fits && given && i < given->count; i++)
            fits = strcmp(given->texts[i], kind->activations[i % count]) == 0;
        if (fits)
            return kind;
    }
    return NULL;
}

bool tl_onnx_is_recurrent(const onnx_node *node)
{
    return cell_of(node);
}

static int direction_count(const onnx_node *node)
{
    return tl_onnx_says(node, "direction", "bidirectional") ? 2 : 1;
}

static const char *check_cell(onnx_node *node)
{
    return cell_of(node) ? NULL : "has activations that are not supported";
}

/* The weights or the biases of all directions, with their gates in tl_rnn()'s order. */
static tl_tensor *in_gate_order(const cell *kind, tl_tensor *all, int position)
{
    tl_ints split = TL_INTS(position == BIAS ? 2 : 1, kind->gates, -1);
    tl_tensor *gates = tl_unflatten(all, 1, split), *parts[4];
    for (int i = 0; i < kind->gates; i++)
        parts[i] = tl_select(gates, 2, kind->order[i]);
    return tl_reshape_as(tl_stack((tl_tensors){parts, kind->gates}, 2), all);
}

tl_status tl_onnx_order_gates(onnx_node *node)
{
    const cell *kind = cell_of(node);
    for (int i = W; kind && i <= BIAS && i < node->input_count; i++) {
        const onnx_value *value = node->inputs[i];
        if (!value || value->users > 1 || tl_ndim(value->stored) != (i == BIAS ? 2 : 3) ||
            !tl_numel(value->stored) ||
            tl_size(value->stored, 1) % ((i == BIAS ? 2 : 1) * kind->gates))
            continue;
        tl_scope scope = tl_scope_open();
        bool is_done = tl_copy_(value->stored, in_gate_order(kind, value->stored, i), false);
        tl_scope_close(scope);
        if (!is_done)
            return tl_last_status();
        node->ordered_inputs |= 1u << i;
    }
    return TL_OK;
}

/* Whether an input is the constant [number]. */
static bool holds(const onnx_node *node, int index, int64_t number)
{
    const onnx_value *value = tl_onnx_input(node, index);
    tl_tensor *stored = value ? value->stored : NULL;
    const int64_t *element =
        tl_dtype_of(stored) == TL_I64 && tl_numel(stored) == 1 ? tl_data_to_read(stored) : NULL;
    return element && *element == number;
}

/* The Concat of `count` parts along the first axis that gives `value`, or NULL. */
static const onnx_node *joined(const onnx_value *value, int count)
{
    const onnx_node *concat = tl_onnx_made_by(value, "Concat");
    return concat && concat->input_count == count && !tl_onnx_int(concat, "axis", 0) ? concat
                                                                                     : NULL;
}

/* The stored matrix whose gates were sliced and joined in ONNX's order to give `value`, or NULL. */
static onnx_value *matrix_behind(const cell *kind, const onnx_value *value)
{
    const onnx_node *unsqueeze = tl_onnx_made_by(value, "Unsqueeze");
    const onnx_node *concat = joined(tl_onnx_input(unsqueeze, 0), kind->gates);
    onnx_value *matrix = tl_onnx_input(tl_onnx_made_by(tl_onnx_input(concat, 0), "Slice"), 0);
    if (!matrix || !holds(unsqueeze, 1, 0) || tl_ndim(matrix->stored) != 2 ||
        tl_size(matrix->stored, 0) % kind->gates)
        return NULL;
    int64_t rows = tl_size(matrix->stored, 0) / kind->gates;
    for (int i = 0; i < kind->gates; i++) {
        const onnx_node *slice = tl_onnx_made_by(tl_onnx_input(concat, kind->order[i]), "Slice");
        if (tl_onnx_input(slice, 0) != matrix || !holds(slice, 1, i * rows) ||
            !holds(slice, 2, (i + 1) * rows) || !holds(slice, 3, 0) || tl_onnx_input(slice, 4))
            return NULL;
    }
    return matrix;
}

void tl_onnx_skip_reordering(onnx_node *node, onnx_value **inputs)
{
    const cell *kind = cell_of(node);
    int count = direction_count(node);
    for (int i = 0; i < MATRICES; i++)
        inputs[i] = tl_onnx_input(node, i);
    for (int i = W; i <= R; i++) {
        const onnx_node *both = joined(inputs[i], 2);
        onnx_value *first = matrix_behind(kind, count == 2 ? tl_onnx_input(both, 0) : inputs[i]);
        onnx_value *second = count == 2 ? matrix_behind(kind, tl_onnx_input(both, 1)) : NULL;
        if (!first || (count == 2 && !second))
            continue;
        inputs[i] = NULL;
        inputs[MATRICES + i - W] = first;
        inputs[MATRICES + 2 + i - W] = second;
    }
    node->inputs = inputs;
    node->input_count = ONNX_RECURRENT_OPERANDS;
}

static tl_tensor *weights_of(const onnx_call *c, int position, int direction)
{
    if (c->in[position] == TL_NONE)
        return c->in[MATRICES + 2 * direction + position - W];
    tl_tensor *own = tl_narrow(c->in[position], 0, direction, 1);
    bool is_ordered = c->node->ordered_inputs >> position & 1;
    return tl_select(is_ordered ? own : in_gate_order(cell_of(c->node), own, position), 0, 0);
}

/* One direction's operands, as tl_rnn() takes them. */
typedef struct {
    const cell *kind;
    tl_tensor *x, *lengths, *states[2], *params[4];
    int param_count;
    bool reverses;
} direction;

/* These give the output, and leave the last states in place of the first. */

static tl_tensor *run_whole(direction *d, tl_tensor *x, tl_tensor *batch_sizes)
{
    tl_tensors results =
        tl_rnn(d->kind->mode, x, batch_sizes, (tl_tensors){d->states, d->kind->states},
               (tl_tensors){d->params, d->param_count}, &(tl_rnn_options){.reverse = d->reverses});
    for (int i = 1; i < results.count; i++)
        d->states[i - 1] = results.items[i];
    return results.items ? results.items[0] : NULL;
}

static tl_tensor *run_packed(direction *d)
{
    tl_selection longest = tl_sort(d->lengths, 0, true, true);
    tl_tensor *lengths =
        tl_to(longest.values, &(tl_tensor_options){TL_I64, tl_device_named("cpu")});
    tl_tensor *back = tl_argsort(longest.indices, 0, false, true);
    tl_tensors packed =
        tl_pack_padded_sequence(tl_index_select(d->x, 1, longest.indices), lengths, false);
    if (!packed.items)
        return NULL;
    for (int i = 0; i < d->kind->states; i++)
        d->states[i] = tl_index_select(d->states[i], 1, longest.indices);
    tl_tensors padded = tl_pad_packed_sequence(run_whole(d, packed.items[0], packed.items[1]),
                                               packed.items[1], false, 0, tl_size(d->x, 0));
    for (int i = 0; i < d->kind->states; i++)
        d->states[i] = tl_index_select(d->states[i], 1, back);
    return padded.items ? tl_index_select(padded.items[0], 1, back) : NULL;
}

static tl_tensor *gate(tl_tensor *all, int index, int dim)
{
    return all == TL_NONE
               ? all
               : tl_select(tl_unflatten(all, dim, TL_INTS(3, -1)), dim - (dim < 0), index);
}

static tl_tensor *recurrent_term(const direction *d, tl_tensor *h, int index)
{
    return tl_linear(h, gate(d->params[1], index, 0), gate(d->params[3], index, 0));
}

/* ONNX's default GRU resets the state before its product, and not after as tl_rnn() does. */
static tl_tensor *run_early_reset(direction *d)
{
    int64_t steps = tl_size(d->x, 0);
    tl_tensor *inputs = tl_linear(d->x, d->params[0], d->params[2]), *h = d->states[0];
    tl_tensor *outputs = tl_new_zeros(h, TL_INTS(steps, tl_size(d->x, 1), tl_size(h, -1)), NULL);
    for (int64_t i = 0; h && i < steps; i++) {
        int64_t step = d->reverses ? steps - 1 - i : i;
        tl_scope scope = tl_scope_open();
        tl_tensor *a = tl_select(inputs, 0, step);
        tl_tensor *reset = tl_sigmoid(tl_add(gate(a, 0, -1), recurrent_term(d, h, 0)));
        tl_tensor *update = tl_sigmoid(tl_add(gate(a, 1, -1), recurrent_term(d, h, 1)));
        tl_tensor *fresh = tl_tanh(tl_add(gate(a, 2, -1), recurrent_term(d, tl_mul(reset, h), 2)));
        tl_tensor *next = tl_lerp(fresh, h, update), *output = next;
        if (d->lengths != TL_NONE) {
            tl_tensor *is_live = tl_unsqueeze(tl_gt(d->lengths, tl_integer(step)), -1);
            output = tl_where(is_live, next, tl_integer(0));
            next = tl_where(is_live, next, h);
        }
        bool is_written = tl_copy_(tl_narrow(outputs, 0, step, 1), output, false);
        h = tl_scope_return(scope, is_written ? next : NULL);
    }
    d->states[0] = h;
    return h ? outputs : NULL;
}

/* With layout=1, the batch is the first dimension of all but the weights. */
static tl_tensor *swap_batch(const onnx_call *c, tl_tensor *x)
{
    return tl_onnx_int(c->node, "layout", 0) ? tl_transpose(x, 0, 1) : x;
}

static direction direction_of(const onnx_call *c, int index)
{
    const cell *kind = cell_of(c->node);
    direction d = {kind,
                   swap_batch(c, c->in[X]),
                   c->in[LENGTHS],
                   .params = {weights_of(c, W, index), weights_of(c, R, index), TL_NONE, TL_NONE},
                   .param_count = 2,
                   .reverses = index == 1 || tl_onnx_says(c->node, "direction", "reverse")};
    if (c->in[BIAS] != TL_NONE) {
        tl_tensor *both = tl_unflatten(weights_of(c, BIAS, index), 0, TL_INTS(2, -1));
        for (int i = 0; i < 2; i++)
            d.params[d.param_count++] = tl_select(both, 0, i);
    }
    for (int i = 0; d.x && d.params[1] && i < kind->states; i++)
        d.states[i] =
            c->in[FIRST_H + i] == TL_NONE
                ? tl_new_zeros(d.x, TL_INTS(1, tl_size(d.x, 1), tl_size(d.params[1], -1)), NULL)
                : tl_narrow(swap_batch(c, c->in[FIRST_H + i]), 0, index, 1);
    return d;
}

static bool has_directions(const onnx_call *c, int count)
{
    int state_axis = (int)tl_onnx_int(c->node, "layout", 0);
    for (int i = W; i <= FIRST_C; i++)
        if (i != LENGTHS && c->in[i] != TL_NONE &&
            (tl_ndim(c->in[i]) != (i == BIAS ? 2 : 3) ||
             tl_size(c->in[i], i > LENGTHS ? state_axis : 0) != count))
            return false;
    return true;
}

static tl_tensor *recurrent(const onnx_call *c)
{
    int count = direction_count(c->node);
    if (tl_ndim(c->in[X]) != 3 || !tl_numel(c->in[X]) || !has_directions(c, count))
        return ONNX_FAIL(TL_ERR_SHAPE,
                         "needs an input of 3 dimensions that is not empty, and weights and states "
                         "for %d directions",
                         count);
    int64_t hidden = tl_size(c->in[c->in[R] == TL_NONE ? MATRICES + R - W : R], -1);
    if (tl_onnx_int(c->node, "hidden_size", hidden) != hidden)
        return ONNX_FAIL(TL_ERR_SHAPE, "hidden_size is not the weights', which is %" PRId64,
                         hidden);
    bool resets_early =
        tl_onnx_is(c->node, "GRU") && !tl_onnx_int(c->node, "linear_before_reset", 0);
    tl_tensor *outputs[2], *last[2][2];
    for (int i = 0; i < count; i++) {
        direction d = direction_of(c, i);
        outputs[i] = !d.x || !d.states[0]   ? NULL
                     : resets_early         ? run_early_reset(&d)
                     : d.lengths == TL_NONE ? run_whole(&d, d.x, TL_NONE)
                                            : run_packed(&d);
        if (!outputs[i])
            return NULL;
        last[0][i] = d.states[0];
        last[1][i] = d.states[1];
    }
    for (int i = 0; i < 2; i++)
        if (tl_onnx_wants(c, 1 + i))
            c->out[1 + i] = swap_batch(c, tl_cat((tl_tensors){last[i], count}, 0));
    tl_tensor *y = tl_stack((tl_tensors){outputs, count}, 1);
    return tl_onnx_int(c->node, "layout", 0) ? tl_permute(y, TL_INTS(2, 0, 1, 3)) : y;
}

#define LAYER "hidden_size:i direction:s=forward|reverse|bidirectional layout:i=0|1 activations:S"

const onnx_operator tl_onnx_recurrent[] = {
    {"RNN", 7, "xww?wkx", recurrent, LAYER, 1, check_cell},
    {"GRU", 7, "xww?wkx", recurrent, LAYER " linear_before_reset:i", 1, check_cell},
    {"LSTM", 7, "xww?wkxx", recurrent, LAYER " input_forget:i=0", 2, check_cell},
    {0},
};
