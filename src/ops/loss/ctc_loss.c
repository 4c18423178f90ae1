/* Connectionist temporal classification.
 *
 * A target of n labels has 2 n + 1 states: its labels, with a blank before, between and after them.
 * Each step keeps the log-probability of having reached each state. A kernel gives the result and
 * its first derivative. Higher orders, and devices without the kernel, use the forward recursion
 * written with differentiable operators. */
#include "kernel/ctc.h"
#include "ops/loss/loss.h"

static const double unreachable = TL_CTC_UNREACHABLE;

static tl_status check_lengths(tl_ints lengths, const char *role, int64_t batch, int64_t limit)
{
    TL_TRY(tl_check_list(lengths, role));
    if (lengths.count != batch)
        return tl_fail(TL_ERR_SHAPE, "%s has %d values, but the batch has %" PRId64 " samples",
                       role, lengths.count, batch);
    for (int i = 0; i < lengths.count; i++)
        if (lengths.values[i] < 0 || lengths.values[i] > limit)
            return tl_fail(TL_ERR_SHAPE, "%s holds %" PRId64 ", but must be from 0 to %" PRId64,
                           role, lengths.values[i], limit);
    return TL_OK;
}

static tl_tensor *column_on_device_of(const tl_tensor *model, tl_ints values)
{
    return tl_to(tl_from_values(values.values, TL_I64, TL_INTS(values.count, 1)),
                 &(tl_tensor_options){.device = tl_device_of(model)});
}

/* The class of each state, as [batch, states]. Those past a target's end are blank. */
static tl_tensor *state_classes(tl_tensor *x, tl_tensor *targets, tl_ints lengths, int64_t blank)
{
    int64_t batch = lengths.count, longest = 0, total = 0;
    for (int i = 0; i < batch; i++) {
        longest = tl_imax(longest, lengths.values[i]);
        total += lengths.values[i];
    }
    bool is_padded = tl_ndim(targets) == 2;
    if (is_padded ? tl_size(targets, 0) != batch : total != targets->numel)
        return tl_fail_null(TL_ERR_SHAPE,
                            "got targets %s, but needs a row for each of %" PRId64
                            " samples, or their %" PRId64 " labels end to end",
                            tl_shape_string(targets).text, batch, total);
    tl_tensor_options same_device = {.dtype = TL_I64, .device = tl_device_of(x)};
    tl_tensor *given = tl_to(targets, &same_device);
    tl_tensor *is_label =
        tl_lt(tl_arange_on_device_of(x, longest), column_on_device_of(x, lengths));
    if (is_padded)
        given = tl_masked_select(tl_narrow(given, 1, 0, longest), is_label);

    double lowest, highest;
    if (tl_read_range(given, &lowest, &highest))
        return NULL;
    if (lowest < 0 || highest >= (double)tl_size(x, 2))
        return tl_fail_null(TL_ERR_INDEX, "targets holds %.0f, but there are %" PRId64 " classes",
                            lowest < 0 ? lowest : highest, tl_size(x, 2));
    tl_tensor *classes = tl_full(TL_INTS(batch, 2 * longest + 1), tl_integer(blank), &same_device);
    tl_tensor *labels = tl_slice(classes, 1, TL_INT(1), TL_NO_INT, 2);
    return tl_index_put_(labels, TL_TENSORS(is_label), given, false) ? classes : NULL;
}

/* For each state, the value of the one `distance` before it. */
static tl_tensor *shift_states(tl_tensor *states, int64_t distance, double fill)
{
    return tl_narrow(tl_pad(states, TL_INTS(distance, 0), NULL, fill), 1, 0, tl_size(states, 1));
}

/* A path stays, moves on by one, or skips the blank between two labels that differ. */
static tl_tensor *advance(tl_tensor *reached, tl_tensor *may_skip, tl_tensor *emitted,
                          tl_tensor *is_running)
{
    TL_OPERATOR(NULL);
    tl_tensor *skipped =
        tl_where(may_skip, shift_states(reached, 2, unreachable), tl_number(unreachable));
    tl_tensor *ways =
        tl_stack(TL_TENSORS(reached, shift_states(reached, 1, unreachable), skipped), 0);
    tl_tensor *next = tl_add(tl_logsumexp(ways, TL_INTS(0), false), emitted);
    return TL_RESULT(tl_where(is_running, tl_clamp_below(next, unreachable), reached));
}

/* The log-probability of each target, as [batch]. */
static tl_tensor *likelihood_by_formula(tl_tensor *x, tl_tensor *classes, tl_tensor *steps,
                                        tl_tensor *labels)
{
    int64_t states = tl_size(classes, 1);
    tl_tensor *places = tl_arange_on_device_of(x, states), *nowhere = tl_number(unreachable);
    tl_tensor *may_skip = tl_ne(classes, shift_states(classes, 2, -1));
    tl_tensor *index = tl_expand(classes, TL_INTS(tl_size(x, 0), -1, -1));
    tl_tensor *is_running = tl_lt(
        tl_reshape(tl_arange_on_device_of(x, tl_size(x, 0)), TL_INTS(tl_size(x, 0), 1, 1)), steps);
    tl_tensor *picked = tl_where(is_running, tl_gather(x, 2, index), tl_number(0));
    tl_tensors emitted = tl_unbind(picked, 0);
    if (emitted.count < 0)
        return NULL;
    tl_tensor *reached = tl_masked_fill_any_layout(tl_new_zeros(x, tl_shape(classes), NULL),
                                                   tl_gt(places, tl_integer(0)), nowhere);
    for (int step = 0; step < emitted.count && reached; step++)
        reached = advance(reached, may_skip, emitted.items[step], tl_select(is_running, 0, step));

    tl_tensor *from_end = tl_sub(tl_mul(labels, tl_integer(2)), places);
    tl_tensor *is_final =
        tl_logical_or(tl_eq(from_end, tl_integer(0)), tl_eq(from_end, tl_integer(1)));
    return tl_logsumexp(tl_where(is_final, reached, nowhere), TL_INTS(1), false);
}

enum { X, CLASSES, STEPS, LABELS, SLOPES };

static tl_tensor *likelihood_grad(const tl_backward_context *ctx, int input)
{
    tl_tensor *const *saved = ctx->saved;
    if (!tl_is_recording())
        return tl_mul(saved[SLOPES], tl_unsqueeze(ctx->grad, 1));
    tl_tensor *x = tl_clone(saved[X], TL_PRESERVE_FORMAT);
    tl_tensor *y = x ? likelihood_by_formula(x, saved[CLASSES], saved[STEPS], saved[LABELS]) : NULL;
    tl_tensors grads = tl_gradients(
        TL_TENSORS(y), TL_TENSORS(x),
        &(tl_backward_options){.gradients = TL_TENSORS(ctx->grad), .create_graph = true});
    return grads.items ? grads.items[0] : NULL;
}

static tl_tensor *log_likelihood(tl_tensor *x, tl_tensor *classes, tl_tensor *steps,
                                 tl_tensor *labels)
{
    static const tl_derivative derivative = {"CtcLossBackward0", likelihood_grad};
    tl_tensor *result = tl_new_on_device_of(x, x->dtype, TL_INTS(tl_size(x, 1)));
    tl_tensor *slopes = tl_would_record(TL_TENSORS(x)) ? tl_zeros_like(x, NULL) : TL_NONE;
    tl_status status = tl_launch_named(
        TL_KERNEL_CTC, x->dtype,
        TL_TENSORS([TL_CTC_LIKELIHOODS] = result, [TL_CTC_SLOPES] = slopes, [TL_CTC_X] = x,
                   [TL_CTC_CLASSES] = classes, [TL_CTC_STEPS] = steps, [TL_CTC_LABELS] = labels),
        NULL);
    if (status)
        return status == TL_ERR_UNSUPPORTED ? likelihood_by_formula(x, classes, steps, labels)
                                            : NULL;
    return tl_record(
        result, &(tl_node_spec){&derivative, TL_TENSORS(x),
                                TL_TENSORS(tl_as_if_copied(x), classes, steps, labels, slopes)});
}

tl_tensor *tl_ctc_loss(tl_tensor *log_probs, tl_tensor *targets, tl_ints input_lengths,
                       tl_ints target_lengths, int64_t blank, bool zero_infinity,
                       const char *reduction)
{
    TL_OPERATOR("ctc_loss");
    TL_AUTOCAST(&log_probs);
    tl_loss_reduction parsed;
    if (!TL_PRESENT(log_probs, targets) || tl_check_kind(log_probs, "log_probs", TL_FLOATING) ||
        tl_check_kind(targets, "targets", TL_INTEGER) || tl_parse_reduction(reduction, &parsed))
        return NULL;
    int ndim = tl_ndim(log_probs);
    if (ndim < 2 || ndim > 3 || log_probs->numel == 0 || tl_ndim(targets) < 1 ||
        tl_ndim(targets) > 2)
        return tl_fail_null(TL_ERR_SHAPE,
                            "got log_probs %s and targets %s, but needs [steps, batch, classes], "
                            "not empty, and one or two dimensions of labels",
                            tl_shape_string(log_probs).text, tl_shape_string(targets).text);
    if (blank < 0 || blank >= tl_size(log_probs, -1))
        return tl_fail_null(TL_ERR_ARGUMENT,
                            "blank is %" PRId64 ", but there are %" PRId64 " classes", blank,
                            tl_size(log_probs, -1));
    tl_tensor *x = tl_widen(ndim == 2 ? tl_unsqueeze(log_probs, 1) : log_probs);
    if (ndim == 2 && tl_ndim(targets) == 1)
        targets = tl_unsqueeze(targets, 0);
    if (!TL_PRESENT(x, targets) ||
        check_lengths(input_lengths, "input_lengths", tl_size(x, 1), tl_size(x, 0)) ||
        check_lengths(target_lengths, "target_lengths", tl_size(x, 1), tl_size(targets, -1)))
        return NULL;

    tl_tensor *classes = state_classes(x, targets, target_lengths, blank);
    tl_tensor *labels = column_on_device_of(x, target_lengths);
    if (!classes)
        return NULL;
    tl_tensor *losses =
        tl_neg(log_likelihood(x, classes, column_on_device_of(x, input_lengths), labels));
    losses = tl_where(tl_gt(losses, tl_number(-unreachable / 2)),
                      tl_number(zero_infinity ? 0 : INFINITY), losses);
    if (parsed == TL_MEAN_OF_LOSSES)
        losses = tl_div(losses, tl_clamp(tl_select(labels, 1, 0), tl_integer(1), TL_NONE));
    losses = ndim == 2 ? tl_reshape_result(losses, TL_NO_INTS) : losses;
    return TL_RESULT(tl_finish_loss(losses, reduction, log_probs->dtype));
}
