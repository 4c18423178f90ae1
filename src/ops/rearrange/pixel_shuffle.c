/* Moving values between channels and pixels. Each direction is the other's derivative. */
#include "ops/common/image.h"

typedef struct {
    int64_t factor;
    bool enlarges;
} shuffle_args;

static tl_tensor *shuffle_grad(const tl_backward_context *ctx, int input);
static const tl_derivative shuffle_derivative = {"PixelShuffleBackward", .grad = shuffle_grad};

/* Views both the small image [..., C r r, H, W] and the large one as [..., C, H, W, r, r]. */
static tl_tensor *shuffle_into(tl_tensor *output, tl_tensor *input, shuffle_args args)
{
    if (!output)
        return NULL;
    tl_tensor *small = args.enlarges ? input : output, *large = args.enlarges ? output : input;
    if (output->numel > 0) {
        tl_layout packed = small->layout, spread = large->layout;
        int c = packed.ndim - 3, h = c + 1, w = c + 2;
        int64_t r = args.factor;
        packed.ndim = spread.ndim = w + 3;
        packed.shape[c] = spread.shape[c];
        packed.shape[w + 1] = packed.shape[w + 2] = r;
        memcpy(spread.shape, packed.shape, sizeof spread.shape);
        packed.strides[w + 2] = packed.strides[c];
        packed.strides[w + 1] = packed.strides[c] * r;
        packed.strides[c] *= r * r;
        spread.strides[w + 1] = spread.strides[h];
        spread.strides[w + 2] = spread.strides[w];
        spread.strides[h] *= r;
        spread.strides[w] *= r;
        tl_tensor *to = tl_alias(output, args.enlarges ? &spread : &packed);
        tl_tensor *from = tl_alias(input, args.enlarges ? &packed : &spread);
        if (!TL_PRESENT(to, from) || tl_copy_values(to, from))
            return NULL;
    }
    return tl_record(
        output, &(tl_node_spec){&shuffle_derivative, .inputs = TL_TENSORS(input), TL_ARGS(args)});
}

static tl_tensor *shuffle_grad(const tl_backward_context *ctx, int input)
{
    const shuffle_args *args = ctx->args;
    return shuffle_into(tl_input_empty_as_grad(ctx), ctx->grad,
                        (shuffle_args){args->factor, !args->enlarges});
}

static tl_tensor *shuffle(tl_tensor *input, shuffle_args args, const char *role)
{
    if (!TL_PRESENT(input))
        return NULL;
    int ndim = input->layout.ndim;
    int64_t r = args.factor;
    if (ndim < 3 || ndim > TL_MAX_DIMS - 2)
        return tl_fail_null(TL_ERR_SHAPE, "input %s has %d dimensions, but needs 3 to %d",
                            tl_shape_string(input).text, ndim, TL_MAX_DIMS - 2);
    if (r < 1 || r > INT32_MAX)
        return tl_fail_null(TL_ERR_ARGUMENT, "%s is %" PRId64 ", but must be from 1 to %d", role, r,
                            INT32_MAX);

    tl_dims shape = tl_dims_of(tl_shape_of(input));
    int64_t *sizes = shape.values + ndim - 3;
    if (args.enlarges ? sizes[0] % (r * r) : sizes[1] % r || sizes[2] % r)
        return tl_fail_null(TL_ERR_SHAPE, "%s is %" PRId64 ", but %s of input %s", role, r,
                            args.enlarges ? "its square must divide the channels"
                                          : "must divide the height and width",
                            tl_shape_string(input).text);
    bool overflow = false;
    sizes[0] = args.enlarges ? sizes[0] / (r * r) : tl_checked_mul(sizes[0], r * r, &overflow);
    for (int i = 1; i < 3; i++)
        sizes[i] = args.enlarges ? tl_checked_mul(sizes[i], r, &overflow) : sizes[i] / r;
    if (overflow)
        return tl_fail_null(TL_ERR_SHAPE,
                            "%s is %" PRId64 ", which makes a size of input %s overflow", role, r,
                            tl_shape_string(input).text);
    return shuffle_into(tl_new_image(input, input->dtype, tl_dims_ints(&shape)), input, args);
}

tl_tensor *tl_pixel_shuffle(tl_tensor *input, int64_t upscale_factor)
{
    TL_OPERATOR("pixel_shuffle");
    return TL_RESULT(shuffle(input, (shuffle_args){upscale_factor, true}, "upscale_factor"));
}

tl_tensor *tl_pixel_unshuffle(tl_tensor *input, int64_t downscale_factor)
{
    TL_OPERATOR("pixel_unshuffle");
    return TL_RESULT(shuffle(input, (shuffle_args){downscale_factor, false}, "downscale_factor"));
}
