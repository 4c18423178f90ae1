/* Views of some of the elements, one at a time or in a set of pieces. */
#include <limits.h>

#include "ops/views/view.h"

/* `length` elements along `dim`, all within range; or just one, and the dimension dropped. */
typedef struct {
    int dim;
    bool drops_dim;
    int64_t start, step, length;
} cut;

static tl_layout cut_layout(const tl_tensor *input, const cut *c)
{
    tl_layout layout = input->layout;
    layout.offset += c->length > 0 ? c->start * layout.strides[c->dim] : 0;
    layout.shape[c->dim] = c->length;
    /* With a single element the step is unused, and multiplying by it could overflow. */
    bool keeps_stride =
        c->length <= 1 && (c->step < 0 || tl_iabs(layout.strides[c->dim]) > INT32_MAX / c->step);
    layout.strides[c->dim] *= keeps_stride ? 1 : c->step;
    if (c->drops_dim)
        tl_remove_dim(&layout, c->dim);
    return layout;
}

static tl_tensor *take_cut(tl_tensor *input, const void *args);

static tl_tensor *cut_grad(const tl_backward_context *ctx, int input)
{
    tl_tensor *whole = tl_input_zeros(ctx, input);
    return whole && tl_copy_(take_cut(whole, ctx->args), ctx->grad, false) ? whole : NULL;
}

static const tl_view_step slice_step = {{"SliceBackward0", cut_grad}, take_cut};
static const tl_view_step select_step = {{"SelectBackward0", cut_grad}, take_cut};

static tl_tensor *take_cut(tl_tensor *input, const void *args)
{
    const cut *c = args;
    tl_layout layout = cut_layout(input, c);
    return tl_make_view(input, &layout, c->drops_dim ? &select_step : &slice_step, c, sizeof *c);
}

tl_tensor *tl_select(tl_tensor *input, int64_t dim, int64_t index)
{
    TL_OPERATOR("select");
    int axis;
    if (tl_wrap_existing_dim(input, dim, &axis))
        return NULL;
    int64_t size = input->layout.shape[axis];
    if (tl_check_index(index, axis, size))
        return NULL;
    return TL_RESULT(take_cut(input, &(cut){axis, true, index < 0 ? index + size : index, 1, 1}));
}

tl_tensor *tl_narrow(tl_tensor *input, int64_t dim, int64_t start, int64_t length)
{
    TL_OPERATOR("narrow");
    if (tl_exists(input) && input->layout.ndim == 0)
        return tl_fail_null(TL_ERR_SHAPE, "input has no dimensions, so none can be narrowed");
    int axis;
    if (tl_wrap_existing_dim(input, dim, &axis))
        return NULL;
    int64_t size = input->layout.shape[axis];
    if (start < -size || start > size)
        return tl_fail_null(
            TL_ERR_INDEX, "start %" PRId64 " is out of bounds for dimension %d with size %" PRId64,
            start, axis, size);
    start += start < 0 ? size : 0;
    if (length < 0 || length > size - start)
        return tl_fail_null(TL_ERR_SHAPE,
                            "%" PRId64 " elements from %" PRId64
                            " do not fit dimension %d with size %" PRId64,
                            length, start, axis, size);
    return TL_RESULT(take_cut(input, &(cut){axis, false, start, 1, length}));
}

/* A slice bound as in Python: counted from the end if negative, then clipped to the valid range. */
static int64_t clip_bound(int64_t bound, int64_t size, bool is_reversed)
{
    bound += bound < 0 ? size : 0;
    return tl_imin(tl_imax(bound, is_reversed ? -1 : 0), size - is_reversed);
}

tl_tensor *tl_slice(tl_tensor *input, int64_t dim, tl_optional_int start, tl_optional_int stop,
                    int64_t step)
{
    TL_OPERATOR("slice");
    int axis;
    if (tl_wrap_existing_dim(input, dim, &axis))
        return NULL;
    if (step == 0)
        return tl_fail_null(TL_ERR_VALUE, "the step of a slice cannot be zero");
    step = tl_imax(step, -INT64_MAX);
    bool is_reversed = step < 0;
    int64_t size = input->layout.shape[axis];
    int64_t first = clip_bound(tl_int_or(start, is_reversed ? size : 0), size, is_reversed);
    int64_t end = clip_bound(tl_int_or(stop, is_reversed ? INT64_MIN : size), size, is_reversed);
    int64_t length =
        tl_divide_up(tl_imax(is_reversed ? first - end : end - first, 0), tl_iabs(step));
    return TL_RESULT(take_cut(input, &(cut){axis, false, first, step, length}));
}

typedef struct {
    int dim;
    int64_t size, step;
} window_args;

/* Windows may overlap, so their gradients are summed: one window at a time, or one offset in every
 * window at a time. */
static tl_tensor *windows_grad(const tl_backward_context *ctx, int input)
{
    const window_args *args = ctx->args;
    int64_t count = ctx->grad->layout.shape[args->dim];
    bool by_position = args->size < count;
    tl_tensor *sum = tl_input_zeros(ctx, input);
    for (int64_t i = 0; sum && i < (by_position ? args->size : count); i++) {
        cut place = by_position ? (cut){args->dim, false, i, args->step, count}
                                : (cut){args->dim, false, i * args->step, 1, args->size};
        tl_tensor *part = by_position ? tl_select(ctx->grad, -1, i)
                                      : tl_movedim(tl_select(ctx->grad, args->dim, i), TL_INTS(-1),
                                                   TL_INTS(args->dim));
        sum = tl_add_(take_cut(sum, &place), part) ? sum : NULL;
    }
    return sum;
}

static tl_tensor *replay_windows(tl_tensor *input, const void *raw)
{
    const window_args *args = raw;
    return tl_windows(input, args->dim, args->size, args->step);
}

static const tl_view_step windows_step = {{"UnfoldBackward0", windows_grad}, replay_windows};

tl_tensor *tl_windows(tl_tensor *input, int64_t dimension, int64_t size, int64_t step)
{
    TL_OPERATOR("unfold");
    if (tl_exists(input) && input->layout.ndim == 0)
        return TL_RESULT(tl_select(tl_windows(tl_atleast_1d(input), dimension, size, step), 0, 0));
    int axis;
    if (tl_wrap_existing_dim(input, dimension, &axis) || tl_check_room_for_dims(input, 1))
        return NULL;
    int64_t length = input->layout.shape[axis], numel;
    if (size < 0 || size > length || step < 1)
        return tl_fail_null(TL_ERR_ARGUMENT,
                            "size is %" PRId64 " and step %" PRId64
                            ", but the size must be 0 to %" PRId64 " and the step positive",
                            size, step, length);
    tl_layout layout = cut_layout(input, &(cut){axis, false, 0, step, (length - size) / step + 1});
    layout.shape[layout.ndim] = size;
    layout.strides[layout.ndim++] = input->layout.strides[axis];
    if (tl_check_shape((tl_ints){layout.shape, layout.ndim}, &numel))
        return NULL;
    return TL_RESULT(tl_make_view(input, &layout, &windows_step, &(window_args){axis, size, step},
                                  sizeof(window_args)));
}

/* The pieces share one node, so that their gradients are joined once, not each padded with zeros.
 */
static tl_tensor *pieces_grad(const tl_backward_context *ctx, int input)
{
    const cut *all = ctx->args;
    tl_tensor **grads = tl_scope_allocate((size_t)all->length, sizeof(void *));
    if (!grads)
        return NULL;
    for (int i = 0; i < all->length; i++)
        grads[i] = ctx->grads[i] == TL_NONE ? tl_output_zeros(ctx, i) : ctx->grads[i];
    tl_tensors list = {grads, (int)all->length};
    return all->drops_dim ? tl_stack(list, all->dim) : tl_cat(list, all->dim);
}

static const tl_derivative split_derivative = {"SplitBackward0", pieces_grad};
static const tl_derivative unbind_derivative = {"UnbindBackward0", pieces_grad};

/* `all.length` consecutive pieces: of `sizes` if given, else of `all.step` while that lasts. */
static tl_tensor **cut_into_pieces(tl_tensor *input, cut all, const int64_t *sizes)
{
    tl_tensor **pieces = tl_list_new(all.length);
    cut piece = {all.dim, all.drops_dim, .step = 1};
    for (int i = 0; pieces && i < all.length; i++, piece.start += piece.length) {
        piece.length =
            sizes ? sizes[i] : tl_imin(all.step, input->layout.shape[all.dim] - piece.start);
        tl_layout layout = cut_layout(input, &piece);
        pieces[i] = tl_retain(
            tl_link_view(tl_alias(input, &layout), input, &slice_step, &piece, sizeof piece));
    }
    tl_node_spec spec = {all.drops_dim ? &unbind_derivative : &split_derivative, TL_TENSORS(input),
                         TL_ARGS(all)};
    return pieces && !tl_record_outputs((tl_tensors){pieces, (int)all.length}, &spec) ? pieces
                                                                                      : NULL;
}

tl_tensors tl_unbind(tl_tensor *input, int64_t dim)
{
    TL_OPERATOR("unbind");
    int axis;
    if (tl_wrap_existing_dim(input, dim, &axis))
        return TL_FAILED_LIST;
    return TL_LIST_RESULT(
        cut_into_pieces(input, (cut){axis, true, 0, 1, input->layout.shape[axis]}, NULL));
}

tl_tensors tl_split(tl_tensor *input, int64_t split_size, int64_t dim)
{
    TL_OPERATOR("split");
    int axis;
    if (tl_wrap_existing_dim(input, dim, &axis))
        return TL_FAILED_LIST;
    int64_t size = input->layout.shape[axis];
    if (split_size < (size > 0)) {
        tl_fail(TL_ERR_ARGUMENT, "split_size is %" PRId64 ", but must be positive", split_size);
        return TL_FAILED_LIST;
    }
    int64_t count = size ? tl_divide_up(size, split_size) : 1;
    return TL_LIST_RESULT(cut_into_pieces(input, (cut){axis, false, 0, split_size, count}, NULL));
}

tl_tensors tl_split_with_sizes(tl_tensor *input, tl_ints split_sizes, int64_t dim)
{
    TL_OPERATOR("split");
    int axis;
    if (tl_wrap_existing_dim(input, dim, &axis))
        return TL_FAILED_LIST;
    int64_t total = 0;
    bool is_invalid = split_sizes.count < 0 || (split_sizes.count > 0 && !split_sizes.values);
    for (int i = 0; !is_invalid && i < split_sizes.count; i++) {
        is_invalid = split_sizes.values[i] < 0;
        total = tl_checked_add(total, split_sizes.values[i], &is_invalid);
    }
    if (is_invalid || total != input->layout.shape[axis]) {
        tl_fail(TL_ERR_SHAPE,
                "sizes %s must not be negative, and must add up to dimension %d of %s",
                tl_ints_string(split_sizes.values ? split_sizes : TL_NO_INTS).text, axis,
                tl_shape_string(input).text);
        return TL_FAILED_LIST;
    }
    return TL_LIST_RESULT(
        cut_into_pieces(input, (cut){axis, .length = split_sizes.count}, split_sizes.values));
}

tl_tensors tl_chunk(tl_tensor *input, int64_t chunks, int64_t dim)
{
    TL_OPERATOR("chunk");
    int axis;
    if (tl_wrap_existing_dim(input, dim, &axis))
        return TL_FAILED_LIST;
    if (chunks < 1) {
        tl_fail(TL_ERR_ARGUMENT, "chunks is %" PRId64 ", but must be positive", chunks);
        return TL_FAILED_LIST;
    }
    int64_t size = input->layout.shape[axis], each = tl_divide_up(size, chunks);
    int64_t count = size ? tl_divide_up(size, each) : chunks;
    return TL_LIST_RESULT(cut_into_pieces(input, (cut){axis, false, 0, each, count}, NULL));
}

tl_tensors tl_split_evenly(tl_tensor *input, int64_t sections, int64_t dim)
{
    TL_OPERATOR("tensor_split");
    int axis;
    if (tl_wrap_existing_dim(input, dim, &axis))
        return TL_FAILED_LIST;
    if (sections < 1 || sections > INT_MAX) {
        tl_fail(TL_ERR_ARGUMENT, "got %" PRId64 " sections, but needs 1 to %d", sections, INT_MAX);
        return TL_FAILED_LIST;
    }
    int64_t size = input->layout.shape[axis];
    int64_t *sizes = tl_scope_allocate((size_t)sections, sizeof *sizes);
    for (int i = 0; sizes && i < sections; i++)
        sizes[i] = size / sections + (i < size % sections);
    return TL_LIST_RESULT(sizes ? cut_into_pieces(input, (cut){axis, .length = sections}, sizes)
                                : NULL);
}

/* The pieces may overlap, so each is a slice of its own. */
tl_tensors tl_split_at(tl_tensor *input, tl_ints indices, int64_t dim)
{
    TL_OPERATOR("tensor_split");
    if (tl_check_list(indices, "indices"))
        return TL_FAILED_LIST;
    tl_tensor **pieces = tl_list_new((int64_t)indices.count + 1);
    for (int i = 0; pieces && i <= indices.count; i++)
        pieces[i] =
            tl_retain(tl_slice(input, dim, i > 0 ? TL_INT(indices.values[i - 1]) : TL_NO_INT,
                               i < indices.count ? TL_INT(indices.values[i]) : TL_NO_INT, 1));
    return TL_LIST_RESULT(pieces);
}
