/* Writes ONNX files, valid or not, from their fields. All results belong to the innermost scope. */
#ifndef TALLOW_TESTS_ONNX_WRITER_H
#define TALLOW_TESTS_ONNX_WRITER_H

#include <tallow/tallow.h>

#include "support/files.h"

/* Encoded fields, one after another. */
typedef file_contents fields;

fields join_fields(const fields *parts, size_t count);
#define FIELDS(...)                            \
    join_fields((const fields[]){__VA_ARGS__}, \
                sizeof((const fields[]){__VA_ARGS__}) / sizeof(fields))

fields number_field(int number, int64_t value);
fields text_field(int number, const char *text);
fields message_field(int number, fields message);

/* The fields of a node, from words such as "Conv x w > y group=2 pads=1,1 alpha=0.5 mode=edge". A
 * list has a comma, and "_" is an input that is left out. */
fields node_fields(const char *words);

/* The rest give fields of a graph. */
fields node(const char *words);
fields input(const char *name, tl_ints shape); /* float32; a negative size is dynamic */
fields output(const char *name);
fields initializer(const char *name, tl_tensor *tensor); /* float32 or int64 */

/* A float32 initializer, whose `data` is given as fields. */
fields initializer_with(const char *name, tl_ints shape, fields data);

/* An If on `condition`, with one output. */
fields branch(const char *condition, const char *result, fields then_graph, fields else_graph);

fields model_fields(int opset, fields graph);

#endif
