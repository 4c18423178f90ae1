/* Loads a model, and runs it on the input that every seed takes, forward and backward. */
#include "base/memory.h"
#include "support/target.h"

enum { LARGEST_RESULT = 1 << 16, MOST_ALLOCATIONS = 251 };

static tl_status train(tl_module *model)
{
    tl_tensor *x = tl_reshape(tl_linspace(-1, 1, 64, NULL), TL_INTS(1, 4, 4, 4));
    tl_named_tensors outputs = tl_forward_onnx(model, TL_NAMED_TENSORS({NULL, x}));
    for (int i = 0; i < outputs.count; i++) {
        tl_tensor *y = outputs.items[i].tensor;
        if (tl_requires_grad(y) && tl_backward(tl_sum(y)))
            return tl_last_status();
    }
    return outputs.items ? TL_OK : tl_last_status();
}

void try_input(const uint8_t *data, size_t size)
{
    const char *path = as_file(data, size);
    tl_module *model = tl_load_onnx(path);
    if (!model) {
        /* External data that is missing is the system's refusal. */
        if (tl_last_status() != TL_ERR_IO)
            require_refusal_of_file();
        return;
    }
    tl_named_tensors state = tl_state_dict(model);
    for (int i = 0; i < state.count; i++)
        read_elements(state.items[i].tensor);

    limit_buffers(LARGEST_RESULT);
    require(train(model) != TL_ERR_INTERNAL, "no failure is internal");

    /* Once more, with one allocation failing. The input chooses which. */
    int64_t successes = 0;
    for (size_t i = 0; i < size; i++)
        successes = (successes * 31 + data[i]) % MOST_ALLOCATIONS;
    tl_audit_fail_after(successes);
    tl_status status = train(tl_load_onnx(path));
    tl_audit_fail_after(-1);
    require(status != TL_ERR_INTERNAL, "no failure is internal");
}
