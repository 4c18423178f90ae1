/* The C type of each field of schema.proto that is not a single number. */
#ifndef TALLOW_IO_ONNX_LIST_H
#define TALLOW_IO_ONNX_LIST_H

#include <stdint.h>

/* Where a string or a message lies in the file. */
typedef struct {
    int64_t offset, length;
} onnx_span;

/* It belongs to the innermost scope. A field that is not repeated has one item, or none. */
typedef struct {
    union {
        void *items;
        onnx_span *spans;
        int64_t *integers;
        float *floats;
    };
    int64_t count, capacity;
} onnx_list;

#endif
