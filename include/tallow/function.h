/* Operators with a derivative of the user's own. */
#ifndef TALLOW_FUNCTION_H
#define TALLOW_FUNCTION_H

#include <tallow/graph.h>

/** What a forward call leaves for its backward. Valid only during a callback. */
typedef struct tl_context tl_context;

/** Both callbacks run in a scope of their own, get the data of the payload, and fail by returning
 * tl_raise() or passing a failure on. tallow keeps the tensors that they set. The struct is copied.
 */
typedef struct {
    const char *name; /**< Copied. The node's name is this and "Backward". */
    int output_count; /**< At least 1. */

    /** Sets each of `outputs`. Runs without recording. */
    tl_status (*forward)(tl_context *context, tl_tensors inputs, tl_tensor **outputs, void *data);

    /** Sets entries of `input_grads`, which start as TL_NONE, to tensors of any layout. */
    tl_status (*backward)(tl_context *context, tl_tensors grads, tl_tensor **input_grads,
                          void *data);

    bool takes_any_layout;    /**< Else each of `grads` is made row-major contiguous. */
    bool takes_absent_grads;  /**< TL_NONE for an output that was not used; else zeros. */
    bool once_differentiable; /**< Backward records nothing, and a second order is an error. */
    int64_t reserved[4];
} tl_function;

/** Runs the function on `inputs`, of which some may be TL_NONE, and records it. */
TL_API tl_tensors tl_function_apply(const tl_function *function, tl_tensors inputs,
                                    tl_payload payload);

/** In forward: keeps these for backward. Some may be TL_NONE. */
TL_API tl_status tl_context_save(tl_context *context, tl_tensors tensors);

/** In forward: these inputs were written to, and are among the outputs. */
TL_API tl_status tl_context_mark_dirty(tl_context *context, tl_tensors tensors);

/** In forward: these outputs have no gradient. */
TL_API tl_status tl_context_mark_non_differentiable(tl_context *context, tl_tensors tensors);

/** Whether the input at this position needs a gradient. Backward may skip one that does not. */
TL_API bool tl_context_needs_grad(const tl_context *context, int input);

/** In backward: what was saved. Fails if any of it has since been overwritten or freed. */
TL_API tl_tensors tl_context_saved(tl_context *context);

#endif
