/* Operators that move values and compute nothing. */
#include "io/onnx/ops/operator.h"

/* Gives the guard of the branch that runs. */
static tl_tensor *run_fork(const onnx_call *c)
{
    int64_t condition = 0;
    if (tl_onnx_read_int(c->in[0], &condition))
        return NULL;
    c->out[1] = condition ? TL_NONE : c->in[0];
    return condition ? c->in[0] : TL_NONE;
}

/* Takes the first branch's guard, and then the results of each branch. */
static tl_tensor *run_join(const onnx_call *c)
{
    int count = c->node->output_count;
    for (int i = 0; i < count; i++)
        c->out[i] = c->in[1 + (c->in[0] == TL_NONE ? count : 0) + i];
    return c->out[0];
}

const onnx_operator tl_onnx_fork = {"", 1, "c", run_fork};
const onnx_operator tl_onnx_join = {"", 1, "cv*", run_join};

/* read_graph.c resolves these, so they never run. */
const onnx_operator tl_onnx_control[] = {
    {"Constant", 1, "", NULL, "value:t value_float:f value_floats:F value_int:i value_ints:I"},
    {"Identity", 1, "v"},
    {"If", 1, "c", NULL, "then_branch:g! else_branch:g!", INT_MAX},
    {0},
};
