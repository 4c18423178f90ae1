/* Tensors and models in files. These functions are in libtallow-io.
 *
 * A file that is damaged or cut short fails with TL_ERR_FORMAT, and one that the system refuses
 * with TL_ERR_IO. What is read lies on the CPU, row-major, and belongs to the innermost scope. */
#ifndef TALLOW_IO_H
#define TALLOW_IO_H

#include <tallow/nn.h>

/** The array in an IDX file, the format of MNIST, plain or gzipped. */
TL_API tl_tensor *tl_load_idx(const char *path);

/** The array in one of NumPy's .npy files, in C or Fortran order and with either endianness. */
TL_API tl_tensor *tl_load_npy(const char *path);

/** Options of tl_save_npy(). */
typedef struct {
    bool fortran_order; /**< The first index moves fastest in the file. */
    bool big_endian;
    int64_t reserved[4];
} tl_npy_options;

/** Writes a tensor of any layout and device; the format has no bfloat16. Until the new contents
 * are complete, whatever was at `path` stays as it was. */
TL_API tl_status tl_save_npy(const char *path, tl_tensor *tensor, const tl_npy_options *options);

/** One note in a safetensors file. */
typedef struct {
    const char *key, *value;
} tl_metadata_entry;

/** A borrowed list of notes in UTF-8. */
typedef struct {
    const tl_metadata_entry *items;
    int count;
} tl_metadata;

/** The empty list. */
#define TL_NO_METADATA TL_LITERAL(tl_metadata, NULL, 0)

/** Every tensor in a safetensors file, in the order of its header. `metadata`, unless NULL,
 * receives the file's notes. */
TL_API tl_named_tensors tl_load_safetensors(const char *path, tl_metadata *metadata);

/** Writes tensors of any layout and device, whose names are distinct and in UTF-8. Until the new
 * contents are complete, whatever was at `path` stays as it was. */
TL_API tl_status tl_save_safetensors(const char *path, tl_named_tensors tensors,
                                     tl_metadata metadata);

/** The model in an ONNX file, as a module on the CPU, in the mode in which it was exported. Its
 * weights are parameters and its running statistics are buffers, under the file's names.
 * tl_forward() runs a model with one input and one output.
 *
 * An operator, opset, attribute or data type that tallow lacks fails with TL_ERR_UNSUPPORTED.
 * External data must be in regular files in the model's folder or beneath it, with no symbolic
 * or hard links. */
TL_API tl_module *tl_load_onnx(const char *path);

/** Runs a module from tl_load_onnx() on all its inputs, and gives all its outputs, row-major and in
 * the file's order. An input whose name is NULL is the one at its position. */
TL_API tl_named_tensors tl_forward_onnx(tl_module *module, tl_named_tensors inputs);

#endif
