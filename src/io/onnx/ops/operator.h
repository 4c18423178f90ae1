/* ONNX's operators, as formulas of tallow's. Each family has a file, with a row for each. */
#ifndef TALLOW_IO_ONNX_OPS_OPERATOR_H
#define TALLOW_IO_ONNX_OPS_OPERATOR_H

#include <limits.h>
#include <math.h>
#include <string.h>

#include "io/onnx/graph.h"

/* An operator may look at this many inputs and outputs, whatever the node has. */
enum { ONNX_MIN_OPERANDS = 8 };

enum { ONNX_RECURRENT_OPERANDS = 11 };

/* One run of a node, in a scope of its own. */
typedef struct {
    const onnx_model *model;
    tl_module *module;
    const onnx_node *node;
    tl_tensor **in;  /* TL_NONE where one is left out */
    tl_tensor **out; /* for the outputs after the first, which is returned */
} onnx_call;

struct onnx_operator {
    const char *name;
    int since; /* the first opset in which it means what is written here */

    /* A letter for the role of each input. Those after '?' are optional, and '*' repeats the last.
     *
     *     x  data              v  data that is only rearranged, and so has the role of the result
     *     w  a weight          k  data that is never trained, such as a mask or an exponent
     *     s  a running statistic    c  a setting, such as a shape, that is read on the host */
    const char *operands;

    tl_tensor *(*run)(const onnx_call *call);

    /* Rules such as "axis:i mode:s=a|b to:i!", or NULL. The types are f, i, s, t and g for a float,
     * an integer, a string, a tensor and a graph, and F, I and S for lists. '!' marks one that is
     * required, and '=' gives the only values that are taken. */
    const char *attributes;

    int more_outputs; /* than one */

    /* At load time. Returns NULL, or else why the node is refused, as in "has no groups". */
    const char *(*prepare)(onnx_node *node);

    /* In place of `run`, or for it to use. `binary` is folded over all the inputs. */
    tl_tensor *(*unary)(tl_tensor *x);
    tl_tensor *(*binary)(tl_tensor *a, tl_tensor *b);
    tl_tensor *(*reduce)(tl_tensor *x, tl_ints axes, bool keeps);
};

/* Each ends in a row without a name. */
extern const onnx_operator tl_onnx_elementwise[], tl_onnx_shapes[], tl_onnx_indexing[],
    tl_onnx_reductions[], tl_onnx_windows[], tl_onnx_norms[], tl_onnx_resizing[],
    tl_onnx_products[], tl_onnx_recurrent[], tl_onnx_vision[], tl_onnx_control[];

/* These have no name in ONNX: the two ends of an If, and what patterns.c finds. */
extern const onnx_operator tl_onnx_fork, tl_onnx_join, tl_onnx_spelled_layer_norm,
    tl_onnx_spelled_group_norm, tl_onnx_spelled_linear;

/* NULL if there is none. */
const onnx_operator *tl_onnx_find_operator(const char *name);

/* The letter of an input; 0 if the operator has no such input. */
char tl_onnx_role(const onnx_operator *op, int index);

/* Whether a node with `count` inputs must give this one. */
bool tl_onnx_needs_operand(const onnx_operator *op, int index, int count);

tl_tensor *tl_onnx_apply(const onnx_call *call);

/* NULL if it is left out, or `node` is NULL. */
static inline onnx_value *tl_onnx_input(const onnx_node *node, int index)
{
    return node && index < node->input_count ? node->inputs[index] : NULL;
}

/* At load time. The dtype of an input is TL_DTYPE_AUTO where only a run can tell. */
void tl_onnx_describe_outputs(const onnx_node *node);
tl_dtype tl_onnx_input_dtype(const onnx_node *node, int index);

/* These serve as `prepare`. They refuse uint64, a first input that is not floating point, and a
 * setting that is given both as the attribute of older opsets and as the second input. */
const char *tl_onnx_check_signed(onnx_node *node);
const char *tl_onnx_check_floating(onnx_node *node);
const char *tl_onnx_check_setting(onnx_node *node);

static inline bool tl_onnx_is(const onnx_node *node, const char *name)
{
    return strcmp(node->op->name, name) == 0;
}

/* The node that gives `value`, if it has this operator; else NULL. */
static inline const onnx_node *tl_onnx_made_by(const onnx_value *value, const char *name)
{
    return value && value->producer && tl_onnx_is(value->producer, name) ? value->producer : NULL;
}

/* Whether anything uses an output. */
static inline bool tl_onnx_wants(const onnx_call *call, int index)
{
    return index < call->node->output_count && call->node->outputs[index];
}

/* An attribute, or else its default. A list that is not given is empty. */
int64_t tl_onnx_int(const onnx_node *node, const char *name, int64_t otherwise);
double tl_onnx_real(const onnx_node *node, const char *name, double otherwise);
const char *tl_onnx_string(const onnx_node *node, const char *name, const char *otherwise);
tl_ints tl_onnx_ints(const onnx_node *node, const char *name);

/* Whether a string attribute is given, and is `value`. */
bool tl_onnx_says(const onnx_node *node, const char *name, const char *value);

/* The elements of a setting; empty for TL_NONE. The count is negative after a failure. */
tl_ints tl_onnx_read_ints(tl_tensor *setting);

/* The one element of a setting. TL_NONE leaves `value` as it is. */
tl_status tl_onnx_read_int(tl_tensor *setting, int64_t *value);
tl_status tl_onnx_read_real(tl_tensor *setting, double *value);

/* A list that older opsets have as the attribute `name`, and newer ones as input `index`. */
tl_ints tl_onnx_list(const onnx_call *call, const char *name, int index);

/* An axis counted from the front, or -1 after a failure. */
int tl_onnx_axis(int64_t axis, int rank);

/* The same for distinct axes; all of them in place of an empty list. A failure passes through. */
tl_ints tl_onnx_axes(tl_ints axes, int rank);

/* The product of the sizes from `start` up to `end`. */
int64_t tl_onnx_extent(const tl_tensor *x, int start, int end);

/* Host values as a tensor on the device of `like`. */
tl_tensor *tl_onnx_upload(const void *values, tl_dtype dtype, tl_ints shape, const tl_tensor *like);

/* ONNX's Reshape, in which a size of 0 copies the input's unless the node allows zeros. */
tl_tensor *tl_onnx_reshape(const onnx_node *node, tl_tensor *x, tl_ints wanted);

/* Puts the gates of a recurrent layer's stored weights in tallow's order, so that no run has to.
 * Does nothing for any other node. */
tl_status tl_onnx_order_gates(onnx_node *node);

/* Where the graph itself puts PyTorch's matrices in ONNX's order for a recurrent layer, gives the
 * layer those matrices instead. `inputs` is zeroed room for ONNX_RECURRENT_OPERANDS. */
void tl_onnx_skip_reordering(onnx_node *node, onnx_value **inputs);

bool tl_onnx_is_recurrent(const onnx_node *node);

/* Whether a HardSigmoid is PyTorch's. */
bool tl_onnx_is_hardsigmoid(const onnx_node *node);

/* Whether a layer with modes trains now. It follows its module, unless it was frozen in a model
 * that was exported in training mode. */
static inline bool tl_onnx_trains(const onnx_call *call, const tl_module *module)
{
    return tl_is_training(module) && (call->node->was_training || !call->model->was_training);
}

/* tl_raise(), for a function that returns a pointer. */
#define ONNX_FAIL(...) (tl_raise(__VA_ARGS__), NULL)

/* The data types that tl_onnx_dtype() knows, for a rule. */
#define ONNX_DTYPES "1|2|3|4|5|6|7|9|10|11|12|13|16"

#endif
