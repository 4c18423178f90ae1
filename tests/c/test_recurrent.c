/* The operators of recurrent.h from C. The Python operator table checks their values. */
#include "support/gradients.h"

static tl_tensor *lengths(void)
{
    return tl_from_values((const int64_t[]){4, 1}, TL_I64, TL_INTS(2));
}

static tl_status run_packed_lstm(void)
{
    tl_tensor *x = varied_leaf(TL_INTS(4, 2, 2)), *bias = varied_leaf(TL_INTS(12));
    tl_tensor *weight = varied_leaf(TL_INTS(12, 2)), *projection = varied_leaf(TL_INTS(2, 3));
    tl_tensors packed = tl_pack_padded_sequence(x, lengths(), false);
    tl_tensors results = tl_rnn("lstm", list_item(packed, 0), list_item(packed, 1), TL_NO_TENSORS,
                                TL_TENSORS(weight, weight, bias, bias, projection),
                                &(tl_rnn_options){.reverse = true});
    tl_tensors padded =
        tl_pad_packed_sequence(list_item(results, 0), list_item(packed, 1), true, 0, 0);
    return differentiate_twice(tl_add(list_item(padded, 0), tl_sum(list_item(results, 2))), x);
}

static tl_status run_stacked_gru(void)
{
    tl_tensor *x = varied_leaf(TL_INTS(1, 2, 2));
    tl_tensor *w_ih = varied_leaf(TL_INTS(3, 2)), *w_hh = varied_leaf(TL_INTS(3, 1));
    tl_tensors results = tl_rnn(
        "gru", x, TL_NONE, TL_NO_TENSORS,
        TL_TENSORS(w_ih, w_hh, w_ih, w_hh, w_ih, w_hh, w_ih, w_hh),
        &(tl_rnn_options){.num_layers = TL_INT(2), .bidirectional = true, .batch_first = true});
    return differentiate(list_item(results, 1), x);
}

static tl_status run_cells(void)
{
    tl_tensor *x = varied_leaf(TL_INTS(2, 2)), *gated = varied_leaf(TL_INTS(6, 2));
    tl_tensors h = tl_rnn_cell("rnn_tanh", x, TL_NO_TENSORS, TL_TENSORS(x, x));
    return differentiate_twice(list_item(tl_rnn_cell("gru", x, h, TL_TENSORS(gated, gated)), 0), x);
}

TEST(recurrent_layers_survive_a_failure_of_any_allocation)
{
    sweep_allocation_faults(run_packed_lstm);
    sweep_allocation_faults(run_stacked_gru);
    sweep_allocation_faults(run_cells);
}

TEST(a_layer_runs_with_every_default)
{
    tl_tensor *x = tl_reshape(VALUES(1, -5, 2), TL_INTS(3, 1, 1));
    tl_tensor *w_ih = tl_reshape(VALUES(1), TL_INTS(1, 1));
    tl_tensor *w_hh = tl_reshape(VALUES(2), TL_INTS(1, 1));
    tl_tensors plain = tl_rnn("rnn_relu", x, TL_NONE, TL_NO_TENSORS, TL_TENSORS(w_ih, w_hh), NULL);
    assert_int_equal(plain.count, 2);
    assert_close(tl_ravel(plain.items[0]), VALUES(1, 0, 2), 0);
    assert_close(tl_ravel(plain.items[1]), VALUES(2), 0);
    assert_fails(!tl_rnn("mgu", x, TL_NONE, TL_NO_TENSORS, TL_TENSORS(w_ih, w_hh), NULL).items,
                 TL_ERR_VALUE, "mode is \"mgu\"");
    assert_fails(!tl_rnn("gru", x, TL_NONE, TL_NO_TENSORS, TL_TENSORS(w_ih), NULL).items,
                 TL_ERR_ARGUMENT, "got 1 parameters");
}
