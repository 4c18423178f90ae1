#include "io/onnx/reader.h"

#include <string.h>

#include "io/onnx/ops/operator.h"

static tl_status read_opset(onnx_reader *reader, onnx_list opsets)
{
    for (int64_t i = 0; i < opsets.count; i++) {
        tl_onnx_opset_message opset = {0};
        const char *domain;
        if (tl_onnx_decode(reader, opsets.spans[i], tl_onnx_opset_message_fields, &opset) ||
            !(domain = tl_onnx_text(reader, opset.domain, 0)))
            return tl_last_status();
        if (!*domain || strcmp(domain, "ai.onnx") == 0)
            reader->model->opset = opset.version;
    }
    return TL_OK;
}

static tl_status read_model(onnx_reader *reader)
{
    if (reader->file.bytes > INT32_MAX)
        return tl_io_refuse_foreign(&reader->file, "an ONNX file",
                                    "it has 2 GiB or more, which only external data can");
    tl_onnx_model_message message = {0};
    onnx_span whole = {0, reader->file.bytes};
    if (tl_onnx_decode(reader, whole, tl_onnx_model_message_fields, &message))
        return tl_last_status();
    if (!message.has_ir_version || !message.graph.count || !message.opsets.count)
        return tl_io_refuse_foreign(&reader->file, "a valid ONNX file",
                                    "it lacks a version, a graph or an opset");
    if (read_opset(reader, message.opsets) || tl_onnx_read_graph(reader, message.graph.spans[0]))
        return tl_last_status();
    tl_onnx_prune(reader->model);
    if (tl_onnx_classify(reader) || tl_onnx_fuse_patterns(reader))
        return tl_last_status();
    tl_onnx_prune(reader->model);
    for (onnx_node *node = reader->model->first; node; node = node->next)
        if (tl_onnx_order_gates(node))
            return tl_last_status();
    return TL_OK;
}

tl_module *tl_load_onnx(const char *path)
{
    TL_CREDIT("load_onnx");
    onnx_reader reader = {.allowance = ONNX_ALLOWANCE, .subject = "the graph"};
    if (tl_io_open(path, &reader.file))
        return NULL;
    tl_scope scope = tl_scope_open();
    reader.model = tl_onnx_new_model();
    tl_module *module = reader.model && !read_model(&reader) ? tl_onnx_make_module(&reader) : NULL;
    if (reader.model)
        tl_onnx_free_model(reader.model);
    tl_io_close(&reader.file);
    return tl_scope_return(scope, module);
}
