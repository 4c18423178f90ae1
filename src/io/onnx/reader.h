/* The steps of loading an ONNX file, and what they share. Loading runs no node, so its time and
 * memory are bounded by the files' sizes and the limits here, which docs/export.md states. */
#ifndef TALLOW_IO_ONNX_READER_H
#define TALLOW_IO_ONNX_READER_H

#include "io/onnx/graph.h"
#include "schema.pb.h"

enum {
    ONNX_NEWEST_OPSET = 29,
    ONNX_ALLOWANCE = 256 << 20, /* bytes parsed and bytes allocated, apart from tensors' */
    ONNX_MAX_TEXT = 1024,
    ONNX_MAX_NESTING = 16,
    ONNX_MAX_WEIGHTS = 16384,
};

typedef struct {
    tl_io_file file;
    onnx_model *model;
    int64_t allowance;
    const char *subject; /* of messages, as in "node 'a' (Conv)" */
    bool has_labels;     /* the file says which initializers were parameters */
    struct onnx_data_file *data_files;

    /* For wire.c. */
    tl_status status;
    int64_t position;
    onnx_span window;
    uint8_t buffer[4096];
} onnx_reader;

/* wire.c */

/* Fails with the file's name, the subject, and then the rest of that sentence. */
tl_status tl_onnx_refuse(const onnx_reader *reader, tl_status kind, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Fills `message`, which starts as zeros. */
tl_status tl_onnx_decode(onnx_reader *reader, onnx_span span, const pb_msgdesc_t *fields,
                         void *message);

tl_status tl_onnx_read_span(const tl_io_file *file, onnx_span span, void *to);

/* Takes `count` items of `size` from the allowance. */
tl_status tl_onnx_charge(onnx_reader *reader, int64_t count, size_t size);

/* These results belong to the model, and are NULL on failure. */
void *tl_onnx_allocate(onnx_reader *reader, int64_t count, size_t size);
const char *tl_onnx_format(onnx_reader *reader, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* The string at `index` of a field, or "" past its end. */
const char *tl_onnx_text(onnx_reader *reader, onnx_list field, int64_t index);

/* A pair of strings. */
tl_status tl_onnx_read_note(onnx_reader *reader, onnx_span span, tl_metadata_entry *note);

/* tensor.c */

/* Reads the type of an input. */
tl_status tl_onnx_read_type(onnx_reader *reader, onnx_list field, onnx_port *port);

/* The tensor belongs to the model. `name` is NULL, or gets that of an initializer. */
tl_tensor *tl_onnx_read_tensor(onnx_reader *reader, onnx_span span, const char **name);

/* external.c. Opens the file that holds a tensor of `bytes`, and finds where they lie. After
 * success, the caller calls tl_io_close(). */
tl_status tl_onnx_open_external(onnx_reader *reader, onnx_list notes, int64_t bytes,
                                tl_io_file *file, onnx_span *span);

/* attributes.c. Reads them, and checks them against the node's operator. */
tl_status tl_onnx_read_attributes(onnx_reader *reader, onnx_list field, onnx_node *node);

/* read_graph.c */
tl_status tl_onnx_read_graph(onnx_reader *reader, onnx_span span);
onnx_value *tl_onnx_new_value(onnx_reader *reader, const char *name);

/* weights.c */

/* PyTorch's older exporter turns an initializer that equals another, as biases do before training,
 * into an Identity. This gives a small one its own copy again, under `name`. Any other value is
 * returned as it is, and so is all in a file with labels, where an Identity is the model's own. */
onnx_value *tl_onnx_untie(onnx_reader *reader, onnx_value *value, const char *name);

/* Decides which stored values are parameters, buffers and constants. */
tl_status tl_onnx_classify(onnx_reader *reader);

/* patterns.c. Replaces groups of nodes by the one operator that they spell out. */
tl_status tl_onnx_fuse_patterns(onnx_reader *reader);

/* modules.c. The module takes the model from the reader, which it may do even if it fails. */
tl_module *tl_onnx_make_module(onnx_reader *reader);

#endif
