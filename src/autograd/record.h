/* What an operator needs from autograd: recording itself, and stating its derivative. */
#ifndef TALLOW_AUTOGRAD_RECORD_H
#define TALLOW_AUTOGRAD_RECORD_H

#include <tallow/graph.h>

#include "tensor/tensor.h"

/* The context of a derivative. It runs in its own scope and has nothing to free. The engine sums a
 * broadcast result back to the input's shape, and converts its dtype. */
typedef struct {
    const void *args;
    tl_tensor *grad;         /* of the first output */
    tl_tensor *const *grads; /* of each output; with several, TL_NONE for those unused */
    tl_tensor *const *saved; /* as in the node spec, checked against later writes */
    const bool *needs;       /* for each input, whether its gradient is wanted */
    tl_tensor **results;     /* for each input; they start as TL_NONE */
    bool owns_grad;          /* `grad` is dense, and may be overwritten and returned */
    tl_node *node;
} tl_backward_context;

/* Set one of the two functions. Unless tl_is_recording() is false, they may use only
 * differentiable operators, so that every higher order follows. */
typedef struct {
    const char *name;
    /* The gradient of one input that needs it. */
    tl_tensor *(*grad)(const tl_backward_context *ctx, int input);
    /* Fills `results`, where the gradients share work. A NULL result is a failure. */
    tl_status (*grads)(const tl_backward_context *ctx);
} tl_derivative;

/* The shape that an input which needs a gradient had. */
tl_ints tl_input_shape(const tl_backward_context *ctx, int input);

/* Zeros with the shape, dtype, device and memory order that such an input had. */
tl_tensor *tl_input_zeros(const tl_backward_context *ctx, int input);

/* The same, uninitialised. */
tl_tensor *tl_input_empty(const tl_backward_context *ctx, int input);

/* Zeros like any output. */
tl_tensor *tl_output_zeros(const tl_backward_context *ctx, int output);

typedef struct {
    const tl_derivative *derivative;
    tl_tensors inputs; /* TL_NONE for an absent one */
    tl_tensors saved;  /* inputs, outputs or any other tensors; TL_NONE keeps a place */
    const void *args;  /* plain data, which is copied */
    size_t args_size;
    /* For a write: the saved target is copied aside if, and only if, it is written again. */
    bool preserves_output;
    /* Its derivative can read through a sum of two gradients: see deferred_grads.h. */
    bool takes_deferred_sum;
} tl_node_spec;

/* In a tl_node_spec's initialiser. */
#define TL_ARGS(value) .args = &(value), .args_size = sizeof(value)

static inline bool tl_is_recording(void)
{
    const tl_thread *thread = tl_this_thread();
    return !thread->is_grad_disabled && !thread->is_inference;
}

/* Whether this thread is inside one of these derivatives. */
bool tl_is_in_derivative(void);

/* Whether an operator on these would be recorded. */
bool tl_would_record(tl_tensors inputs);

/* Gives a new `output` its history, if an input needs a gradient and the output is floating point.
 * Returns `output`; a NULL among any of the tensors passes its failure on. */
tl_tensor *tl_record(tl_tensor *output, const tl_node_spec *spec);

/* The same for several outputs with one node. */
tl_status tl_record_outputs(tl_tensors outputs, const tl_node_spec *spec);

/* Call before writing values computed from `sources` into a tensor that the user holds. Fails if
 * it is read-only, overlaps itself, or if its history could not follow the write. Then settles
 * the storage's dependants. */
tl_status tl_check_write(tl_tensor *target, tl_tensors sources);

/* Call before a write that is not the user's doing, such as to running statistics. Graphs that
 * saved these elements get a copy, where they would otherwise fail. */
tl_status tl_rescue_saved(const tl_tensor *target);

/* For an argument of which PyTorch saves a copy, so that programs may write to it before backward.
 * Returns an alias with the same history, which such a write copies away. TL_NONE passes through.
 */
tl_tensor *tl_as_if_copied(tl_tensor *tensor);

/* Call after the write. Counts it, and gives `target`, and its base if it is a view, the history.
 * As an input of the node spec, `target` stands for the old value. A saved `target` is the new
 * value: to save the old one, clone it before the write. A NULL node spec only counts the write. */
tl_tensor *tl_record_write(tl_tensor *target, const tl_node_spec *spec);

/* A step from a tensor to a view of it, which can be replayed on any tensor of the same shape. */
typedef struct {
    tl_derivative derivative;
    /* A view if the strides allow one, else a reshaped copy. */
    tl_tensor *(*replay)(tl_tensor *input, const void *args);
} tl_view_step;

/* Makes `view`, an alias of `input`, remember its base and the step. Records nothing. */
tl_tensor *tl_link_view(tl_tensor *view, tl_tensor *input, const tl_view_step *step,
                        const void *args, size_t args_size);

/* Makes a view of an operator's own temporary stand alone, so that writes to it cost no replay.
 * It keeps its history. Returns `view`. */
tl_tensor *tl_unlink_view(tl_tensor *view);

#endif
