/* Recurrent layers, and packed batches of sequences that differ in length.
 *
 * A `mode` names what one step makes of its input x and its state. With
 * a = weight_ih x + bias_ih and b = weight_hh h + bias_hh, each cut into one part for each gate:
 *
 *     "rnn_tanh"  h' = tanh(a + b)
 *     "rnn_relu"  h' = relu(a + b)
 *     "lstm"      gates i, f, g, o of a + b:  c' = sigmoid(f) c + sigmoid(i) tanh(g)
 *                                             h' = sigmoid(o) tanh(c'), then times any weight_hr
 *     "gru"       gates r, z, n:  h' = lerp(tanh(a_n + sigmoid(a_r + b_r) b_n), h, sigmoid(a_z +
 * b_z))
 *
 * The state is the list {h}, or {h, c} for "lstm". An empty list stands for zeros.
 *
 * The parameters of one layer and direction are, in this order: weight_ih [gates * hidden, inputs],
 * weight_hh [gates * hidden, outputs], optionally both bias_ih and bias_hh [gates * hidden], and
 * for "lstm" optionally weight_hr [outputs, hidden]. Without the last, outputs is hidden.
 *
 * A packed batch [rows, ...] holds the first step of every sequence, then the second step of those
 * that have one, and so on, longest sequence first. Its int64 `batch_sizes` count each step's rows.
 */
#ifndef TALLOW_RECURRENT_H
#define TALLOW_RECURRENT_H

#include <tallow/types.h>

/** Options of tl_rnn(). */
typedef struct {
    tl_optional_int num_layers; /**< Else 1. */
    double dropout;             /**< Between layers, with the default generator. */
    bool bidirectional; /**< Each layer also runs from last to first, and joins its two outputs. */
    bool reverse;       /**< In place of `bidirectional`: each layer runs only that way. */
    bool batch_first;   /**< Input and output are [batch, steps, ...], unless they are packed. */
    int64_t reserved[4];
} tl_rnn_options;

/** Runs a stack of recurrent layers over `input` [steps, batch, inputs], or over a packed batch
 * unless `batch_sizes` is TL_NONE. `params` has those of each layer and direction in turn. In the
 * state `hx`, h is [layers * directions, batch, outputs] and c is [..., hidden].
 *
 * Returns the last layer's output [steps, batch, directions * outputs], packed if the input is,
 * followed by the state in which each sequence ended.
 *
 * @python _rnn(mode, input, hx, params, batch_sizes=None, num_layers=1, dropout=0.0, bidirectional=False, batch_first=False, reverse=False)
 */
TL_API tl_tensors tl_rnn(const char *mode, tl_tensor *input, tl_tensor *batch_sizes, tl_tensors hx,
                         tl_tensors params, const tl_rnn_options *options);

/** One step of one layer on `input` [batch, inputs]. Returns the next state, whose tensors are
 * matrices, as are those of `hx`.
 *
 * @python _rnn_cell(mode, input, hx, params)
 */
TL_API tl_tensors tl_rnn_cell(const char *mode, tl_tensor *input, tl_tensors hx, tl_tensors params);

/** Packs `input` [steps, batch, ...], whose sequences have the int64 `lengths`: positive, and in
 * descending order. Returns the packed batch, and its batch sizes on the CPU.
 *
 * @python _pack_padded_sequence(input, lengths, batch_first)
 */
TL_API tl_tensors tl_pack_padded_sequence(tl_tensor *input, tl_tensor *lengths, bool batch_first);

/** Undoes that, with `total_length` steps if that is positive. Returns the padded batch, and the
 * lengths on the CPU.
 *
 * @python _pad_packed_sequence(data, batch_sizes, batch_first, padding_value, total_length)
 */
TL_API tl_tensors tl_pad_packed_sequence(tl_tensor *data, tl_tensor *batch_sizes, bool batch_first,
                                         double padding_value, int64_t total_length);

#endif
