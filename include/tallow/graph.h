/* Looking at a recorded graph. A node computes the gradients of one operator's inputs from those
 * of its outputs. Each leaf has a node too, "AccumulateGrad". */
#ifndef TALLOW_GRAPH_H
#define TALLOW_GRAPH_H

#include <tallow/types.h>

/** One operator in a recorded graph. A reference-counted handle. */
typedef struct tl_node tl_node;

/** Where a gradient goes: to one output of a node. `node` is NULL if it goes nowhere. */
typedef struct {
    tl_node *node;
    int output;
} tl_edge;

/** The edge for the gradient of `input`, a leaf's too. The node is borrowed from the tensor. */
TL_API tl_status tl_gradient_edge(tl_tensor *input, tl_edge *edge);

/** Such as "MulBackward0". Borrowed from the node. */
TL_API const char *tl_node_name(const tl_node *node);

/** How many inputs the operator had, and so how many edges leave the node. */
TL_API int tl_node_input_count(const tl_node *node);

/** The edge for one of the operator's inputs. Its node is borrowed from `node`. */
TL_API tl_edge tl_node_next(const tl_node *node, int input);

/** The leaf that an "AccumulateGrad" node serves; TL_NONE for other nodes, or once it is gone. */
TL_API tl_tensor *tl_node_leaf(tl_node *node);

/** The line and module of the call that made the node, as text in the innermost scope. */
TL_API const char *tl_node_origin(const tl_node *node);

/** The graph behind `outputs` in Graphviz's DOT language, with shapes and origins. A node that
 * failed in a backward pass is marked. `names` is NULL, or labels each tensor in `named`. The
 * text belongs to the innermost scope. */
TL_API const char *tl_graph_dot(tl_tensors outputs, tl_tensors named, const char *const *names);

#endif
