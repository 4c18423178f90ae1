/* The vocabulary of the whole API, and its conventions.
 *
 * Ownership  Arguments are borrowed. A result belongs to the innermost open scope (scope.h).
 * Failure    A function returns NULL, or a status where it has no result, and leaves the detail
 *            in the thread's error (error.h). A NULL handle given as an argument passes that
 *            failure on, so a formula needs one check at its end. An absent tensor is TL_NONE.
 * Options    travel in structs whose zero value is the default; a NULL pointer means all
 *            defaults. Set fields by name, and leave `reserved` zero: later releases take new
 *            fields from it, so a struct's size and offsets never change.
 * Enums      keep their values, and later releases may add more.
 * Threads    Any function may be called on any thread, and handles may be shared. A write to a
 *            tensor or a module must not overlap another use of it.
 * Callbacks  must return: no longjmp() or C++ exception may leave one.
 */
#ifndef TALLOW_TYPES_H
#define TALLOW_TYPES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define TL_API extern "C" __attribute__((__visibility__("default")))
#define TL_LITERAL(type, ...) (type{__VA_ARGS__})
#define TL_CONVERT(type, value) (static_cast<type>(value))
#else
#define TL_API __attribute__((__visibility__("default")))
#define TL_LITERAL(type, ...) ((type){__VA_ARGS__})
#define TL_CONVERT(type, value) ((type)(value))
#endif

/** The most dimensions that a tensor can have. */
#define TL_MAX_DIMS 16

/** An array of numbers, with its history. A reference-counted handle. */
typedef struct tl_tensor tl_tensor;

/** Where a tensor lives. Devices last as long as the process, and are not counted. */
typedef struct tl_device tl_device;

/** An argument that may be a tensor or a number: tl_number() in C, a plain one in Python. */
typedef tl_tensor tl_operand;

/** An optional tensor that is absent. It is not NULL, so compare a result with it by name. */
#define TL_NONE ((tl_tensor *)1)

/** The kind of a failure, with the exception that it becomes in Python. */
typedef enum {
    TL_OK,
    TL_ERR_ARGUMENT,    /**< An option out of its range. RuntimeError. */
    TL_ERR_SHAPE,       /**< Shapes or strides that do not fit. RuntimeError. */
    TL_ERR_DTYPE,       /**< A dtype that the operator does not take. RuntimeError. */
    TL_ERR_INDEX,       /**< An index or a dimension out of range. IndexError. */
    TL_ERR_VALUE,       /**< A value that makes no sense here. ValueError. */
    TL_ERR_TYPE,        /**< The wrong sort of argument. TypeError. */
    TL_ERR_MEMORY,      /**< Out of memory. OutOfMemoryError, a RuntimeError. */
    TL_ERR_DEVICE,      /**< Mixed or unknown devices. RuntimeError. */
    TL_ERR_AUTOGRAD,    /**< A gradient that cannot be computed. RuntimeError. */
    TL_ERR_IO,          /**< The system refused a file operation. OSError. */
    TL_ERR_FORMAT,      /**< A damaged or truncated file. RuntimeError. */
    TL_ERR_UNSUPPORTED, /**< Valid, but not offered. NotImplementedError. */
    TL_ERR_BACKEND,     /**< A kernel or a module misbehaved. RuntimeError. */
    TL_ERR_CALLBACK,    /**< Raised by the user's own code. The original exception. */
    TL_ERR_INTERNAL,    /**< A fault in tallow. RuntimeError. */
} tl_status;

/** The type of a tensor's elements. The order of the values means nothing. */
typedef enum {
    TL_DTYPE_AUTO, /**< Leaves the choice to the operator. */
    TL_BOOL,
    TL_U8,
    TL_I8,
    TL_I16,
    TL_I32,
    TL_I64,
    TL_F16,
    TL_BF16,
    TL_F32,
    TL_F64,
    TL_U16,
    TL_U32,
    TL_U64, /**< Can be sorted, but has no other order and no division: TL_ERR_UNSUPPORTED. */
} tl_dtype;

/** An order of a tensor's dimensions in memory. */
typedef enum {
    TL_PRESERVE_FORMAT,   /**< The order of the input tensor, else row-major. */
    TL_CONTIGUOUS_FORMAT, /**< Row-major. */
    TL_CHANNELS_LAST,     /**< Four dimensions, stored N, H, W, C. */
    TL_CHANNELS_LAST_3D,  /**< Five dimensions, stored N, D, H, W, C. */
} tl_memory_format;

/** A borrowed list of integers: a shape, dimensions, or one option for each spatial axis. */
typedef struct {
    const int64_t *values;
    int count;
} tl_ints;

#ifndef __cplusplus
/** As in TL_INTS(2, 3). It lasts until the end of its block. */
#define TL_INTS(...)                           \
    ((tl_ints){(const int64_t[]){__VA_ARGS__}, \
               (int)(sizeof((const int64_t[]){__VA_ARGS__}) / sizeof(int64_t))})
#endif

/** The list that is not given. */
#define TL_NO_INTS TL_LITERAL(tl_ints, NULL, 0)

/** A borrowed list of tensors. After a failure, a result has NULL `items` and a negative `count`,
 * and as an argument it passes that failure on. */
typedef struct {
    tl_tensor *const *items;
    int count;
} tl_tensors;

#ifndef __cplusplus
/** As in TL_TENSORS(a, b). It lasts until the end of its block. */
#define TL_TENSORS(...)                              \
    ((tl_tensors){(tl_tensor *const[]){__VA_ARGS__}, \
                  (int)(sizeof((tl_tensor *const[]){__VA_ARGS__}) / sizeof(tl_tensor *))})
#endif

/** The empty list. */
#define TL_NO_TENSORS TL_LITERAL(tl_tensors, NULL, 0)

/** Values and where they were found. Both are NULL after a failure. */
typedef struct {
    tl_tensor *values, *indices;
} tl_selection;

/** An integer that may be left out, for options where zero is not the default. */
typedef struct {
    bool given;
    int64_t value;
} tl_optional_int;

/** A real number that may be left out, for options where zero is not the default. */
typedef struct {
    bool given;
    double value;
} tl_optional_real;

/** An optional number that is given, and one that is not. */
#define TL_INT(value) TL_LITERAL(tl_optional_int, true, TL_CONVERT(int64_t, value))
#define TL_NO_INT TL_LITERAL(tl_optional_int, false, 0)
#define TL_REAL(value) TL_LITERAL(tl_optional_real, true, TL_CONVERT(double, value))
#define TL_NO_REAL TL_LITERAL(tl_optional_real, false, 0)

/** The caller's data, handed over for tallow to keep. `destroy`, if set, runs exactly once, on
 * the thread that releases it last; that includes a call that fails. */
typedef struct {
    void *data;
    void (*destroy)(void *data);
} tl_payload;

/** No data. */
#define TL_NO_PAYLOAD TL_LITERAL(tl_payload, NULL, NULL)

#endif
