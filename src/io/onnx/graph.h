/* A loaded ONNX model: a list of nodes in the order in which they run, and the values between them.
 * It does not change once it is loaded, so threads can share it.
 *
 * The branches of an If are in the same list. Their nodes have a guard, a value that exists only if
 * the branch is taken. */
#ifndef TALLOW_IO_ONNX_GRAPH_H
#define TALLOW_IO_ONNX_GRAPH_H

#include "io/common.h"
#include "io/onnx/list.h"

/* No dimension is longer, and no stride, dilation or padding is, so their products fit 64 bits. */
#define ONNX_MAX_SIZE (INT64_C(1) << 40)
#define ONNX_MAX_STEP (INT64_C(1) << 20)

typedef struct onnx_node onnx_node;
typedef struct onnx_operator onnx_operator;
typedef struct onnx_port onnx_port;

typedef enum { ONNX_UNDECIDED, ONNX_CONSTANT, ONNX_PARAMETER, ONNX_BUFFER } onnx_kind;

typedef struct onnx_value {
    struct onnx_value *next;
    const char *name;
    int slot; /* its place among a run's tensors */
    onnx_node *producer;
    const onnx_node *last_user; /* NULL for an output of the model */
    int users;
    const onnx_port *port; /* for an input of the model */
    tl_dtype dtype;        /* of a node's output, if loading can tell */
    bool may_view_stored;  /* a node's output that may share a stored tensor's memory */

    tl_tensor *stored; /* for an initializer or a Constant */
    onnx_kind kind;
    unsigned uses;         /* see weights.c */
    const onnx_node *norm; /* the first batch norm whose statistic it is */
    int norm_calls;        /* the users that are calls of that same module */
    tl_module *owner;      /* of a parameter or a buffer */
} onnx_value;

typedef struct {
    const char *name;
    int64_t integer;
    double real;
    const char *text;
    tl_tensor *tensor;
    onnx_span graph;
    int count; /* of one of these lists */
    int64_t *integers;
    float *reals;
    const char **texts;
} onnx_attribute;

struct onnx_node {
    onnx_node *previous, *next;
    const onnx_operator *op;
    const char *title;              /* for messages */
    onnx_value **inputs, **outputs; /* NULL where one is left out, or is an unused output */
    onnx_value *guard;
    onnx_attribute *attributes;
    int input_count, output_count, attribute_count;
    bool was_training;       /* a batch norm or a dropout that was exported in training mode */
    unsigned ordered_inputs; /* bits that tl_onnx_order_gates() sets */
};

/* An input or an output of the model. Only inputs have their types checked. */
struct onnx_port {
    const char *name;
    onnx_value *value;
    tl_dtype dtype;
    int rank;                   /* -1 for any */
    int64_t sizes[TL_MAX_DIMS]; /* -1 for any */
};

typedef struct {
    struct onnx_block *blocks; /* all that it owns */
    int64_t opset;
    onnx_node *first, *last;
    onnx_value *values;
    onnx_port *inputs, *outputs;
    int value_count, input_count, output_count;
    bool was_training;
    /* One of the weights, and its dtype in the file, to tell that the module has been converted. */
    tl_tensor *weight;
    tl_dtype weight_dtype;
} onnx_model;

/* NULL on failure. */
onnx_model *tl_onnx_new_model(void);
void tl_onnx_free_model(void *model);

/* Zeroed memory that lasts as long as the model; NULL on failure. */
void *tl_onnx_model_allocate(onnx_model *model, size_t bytes);

/* Makes a tensor last as long as the model. Returns it, or NULL on failure. */
tl_tensor *tl_onnx_keep(onnx_model *model, tl_tensor *tensor);

/* Drops the nodes and stored values that no output needs, and counts each value's users. */
void tl_onnx_prune(onnx_model *model);

/* NULL if the node does not have it. */
const onnx_attribute *tl_onnx_attribute(const onnx_node *node, const char *name);

/* The dtype with this number in ONNX, or TL_DTYPE_AUTO if tallow has none. */
tl_dtype tl_onnx_dtype(int64_t number);

/* The forward function of a model's module, whose data is the model. */
tl_tensor *tl_onnx_forward(tl_module *module, tl_tensor *input, void *data);

#endif
