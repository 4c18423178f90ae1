/* Indexing, as in NumPy. An index out of range fails with TL_ERR_INDEX before anything is
 * written. */
#ifndef TALLOW_INDEX_H
#define TALLOW_INDEX_H

#include <tallow/types.h>

typedef enum {
    TL_SUBSCRIPT_SLICE,    /**< `start`:`stop`:`step` */
    TL_SUBSCRIPT_INTEGER,  /**< `index` */
    TL_SUBSCRIPT_TENSOR,   /**< `tensor`: integers, or a mask over as many dimensions as it has */
    TL_SUBSCRIPT_NEW_AXIS, /**< Python's None */
    TL_SUBSCRIPT_ELLIPSIS,
} tl_subscript_kind;

/** One item between the brackets. Its zero value is `:`. */
typedef struct {
    tl_subscript_kind kind;
    int64_t index;
    tl_optional_int start, stop, step;
    tl_tensor *tensor;
} tl_subscript;

/** input[subscripts]: a view, unless a subscript is a mask or a tensor with dimensions. */
TL_API tl_tensor *tl_index(tl_tensor *input, const tl_subscript *subscripts, int count);

/** input[subscripts] = values. Returns `input`. */
TL_API tl_tensor *tl_assign(tl_tensor *input, const tl_subscript *subscripts, int count,
                            tl_operand *values);

/** A copy with `values` at input[indices]. Where an index repeats, the last value stays, or with
 * `accumulate` all are added.
 *
 * @python index_put|Tensor.index_put(input, indices, values, accumulate=False)
 */
TL_API tl_tensor *tl_index_put(tl_tensor *input, tl_tensors indices, tl_tensor *values,
                               bool accumulate);

/** @python Tensor.index_put_(input, indices, values, accumulate=False) */
TL_API tl_tensor *tl_index_put_(tl_tensor *input, tl_tensors indices, tl_tensor *values,
                                bool accumulate);

/** @python index_select|Tensor.index_select(input, dim, index) */
TL_API tl_tensor *tl_index_select(tl_tensor *input, int64_t dim, tl_tensor *index);

/** @python index_add|Tensor.index_add(input, dim, index, source) */
TL_API tl_tensor *tl_index_add(tl_tensor *input, int64_t dim, tl_tensor *index, tl_tensor *source);

/** @python Tensor.index_add_(input, dim, index, source) */
TL_API tl_tensor *tl_index_add_(tl_tensor *input, int64_t dim, tl_tensor *index, tl_tensor *source);

/** For dim = 1: result[i][j][k] = input[i][index[i][j][k]][k].
 *
 * @python gather|Tensor.gather(input, dim, index)
 */
TL_API tl_tensor *tl_gather(tl_tensor *input, int64_t dim, tl_tensor *index);

/** The reverse of gather, into a copy of `input`.
 *
 * @python scatter|Tensor.scatter(input, dim, index, src)
 * @python scatter|Tensor.scatter(input, dim, index, value:src)
 */
TL_API tl_tensor *tl_scatter(tl_tensor *input, int64_t dim, tl_tensor *index, tl_operand *src);

/** @python Tensor.scatter_(input, dim, index, src)
 * @python Tensor.scatter_(input, dim, index, value:src)
 */
TL_API tl_tensor *tl_scatter_(tl_tensor *input, int64_t dim, tl_tensor *index, tl_operand *src);

/** @python scatter_add|Tensor.scatter_add(input, dim, index, src) */
TL_API tl_tensor *tl_scatter_add(tl_tensor *input, int64_t dim, tl_tensor *index, tl_tensor *src);

/** @python Tensor.scatter_add_(input, dim, index, src) */
TL_API tl_tensor *tl_scatter_add_(tl_tensor *input, int64_t dim, tl_tensor *index, tl_tensor *src);

/** @python masked_select|Tensor.masked_select(input, mask) */
TL_API tl_tensor *tl_masked_select(tl_tensor *input, tl_tensor *mask);

/** int64 [count, ndim]: the indices of the nonzero elements, in row-major order.
 *
 * @python _nonzero(input)
 */
TL_API tl_tensor *tl_nonzero(tl_tensor *input);

#endif
