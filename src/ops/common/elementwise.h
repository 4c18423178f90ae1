/* The machinery behind every elementwise operator: broadcasting, promotion, layout, recording. */
#ifndef TALLOW_OPS_COMMON_ELEMENTWISE_H
#define TALLOW_OPS_COMMON_ELEMENTWISE_H

#include "kernel/elementwise.h"
#include "ops/common/operator.h"

/* Indices into an elementwise derivative's `saved`. Its `args` start with the tl_map_params. */
enum { TL_SAVED_OUTPUT, TL_SAVED_X, TL_SAVED_Y, TL_SAVED_Z };

enum { TL_USES_OUTPUT = 1, TL_USES_X = 2, TL_USES_Y = 4, TL_USES_Z = 8 };

typedef enum {
    TL_GIVES_COMMON, /* the operands' promoted dtype */
    TL_GIVES_REAL,   /* the same, but integers become the default dtype */
    TL_GIVES_BOOL,
    TL_GIVES_CHOICE, /* the promoted dtype of all but the first operand */
} tl_result_rule;

typedef struct {
    tl_derivative derivative; /* zero for a result without a gradient */
    tl_map_function function;
    tl_kind refuses; /* kinds of promoted dtype that are an error */
    tl_result_rule gives;
    unsigned uses[3];      /* what the gradient of each operand reads; only that is saved */
    bool preserves_output; /* in place: see tl_node_spec */
    bool is_cheap; /* if its node saves every operand, backward may compute the result again */
    /* The node's edges are PyTorch's. By default each operand has one. */
    struct {
        int count, operands[2];
    } edges;
    bool skips_last_number; /* no edge for the last of them, if it is a number */
} tl_elementwise_op;

/* `a` and `b` are the function's parameters. */
tl_tensor *tl_elementwise(const tl_elementwise_op *op, tl_tensors operands, double a, double b);

/* One kernel that records nothing: a fused step of an operator that has its own derivative. */
static inline tl_tensor *tl_map(tl_map_params params, tl_tensors operands)
{
    return tl_elementwise(&(tl_elementwise_op){.function = params.function}, operands, params.a,
                          params.b);
}

/* Writes the result into `target`, which may be one of the operands. */
tl_tensor *tl_elementwise_into(tl_tensor *target, const tl_elementwise_op *op, tl_tensors operands,
                               double a, double b);

/* A fused derivative, for when nothing is being recorded: `function` of the incoming gradient and
 * `saved`, with the node's own parameters. Reuses the gradient's memory where it can. After a fused
 * norm, the result is pending. */
tl_tensor *tl_fused_grad(const tl_backward_context *ctx, tl_map_function function,
                         tl_tensor *saved);

/* The two simplest derivatives: the incoming gradient itself, and zero. */
tl_tensor *tl_pass_grad(const tl_backward_context *ctx, int input);
tl_tensor *tl_flat_grad(const tl_backward_context *ctx, int input);

/* For a derivative that negates or subtracts an operand, neither of which is defined for bool. */
static inline tl_tensor *tl_bool_as_integer(tl_tensor *operand)
{
    return tl_dtype_of(operand) == TL_BOOL ? tl_cast(operand, TL_I8) : operand;
}

static inline const tl_map_params *tl_params_of(const tl_backward_context *ctx)
{
    return ctx->args;
}

/* Type promotion. Tensors with dimensions take priority, then those without, then numbers. A
 * lower-priority operand matters only if its kind (bool, integer, floating) is higher. */
tl_dtype tl_result_dtype(tl_tensors operands);

/* The same, but the default dtype in place of an integer one. */
tl_dtype tl_real_result_dtype(tl_tensors operands);

static inline tl_tensor *tl_unary(const tl_elementwise_op *op, tl_tensor *x)
{
    return tl_elementwise(op, TL_TENSORS(x), 0, 0);
}

static inline tl_tensor *tl_unary_in_place(const tl_elementwise_op *op, tl_tensor *x)
{
    return tl_elementwise_into(x, op, TL_TENSORS(x), 0, 0);
}

static inline tl_tensor *tl_binary(const tl_elementwise_op *op, tl_tensor *x, tl_tensor *y)
{
    return tl_elementwise(op, TL_TENSORS(x, y), 0, 0);
}

static inline tl_tensor *tl_binary_in_place(const tl_elementwise_op *op, tl_tensor *x, tl_tensor *y)
{
    return tl_elementwise_into(x, op, TL_TENSORS(x, y), 0, 0);
}

#endif
