/* Indexing, as in NumPy. An index out of range fails with TL_ERR_INDEX before anything is
 * written. */
#ifndef TALLOW_INDEX_H
#define TALLOW_INDEX_H

#include <tallow/types.h>

/** What a subscript is, and which of its fields count. */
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
    int64_t reserved[1];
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

/** The slices along `dim` that the vector `index` names.
 *
 * @python index_select|Tensor.index_select(input, dim, index, *, out=None)
 */
TL_API tl_tensor *tl_index_select(tl_tensor *input, int64_t dim, tl_tensor *index);

/** A copy with the slices of `source` added at `index` along `dim`.
 *
 * @python index_add|Tensor.index_add(input, dim, index, source, *, out=None)
 */
TL_API tl_tensor *tl_index_add(tl_tensor *input, int64_t dim, tl_tensor *index, tl_tensor *source);

/** @python Tensor.index_add_(input, dim, index, source) */
TL_API tl_tensor *tl_index_add_(tl_tensor *input, int64_t dim, tl_tensor *index, tl_tensor *source);

/** Adds `alpha` times the source.
 *
 * @python index_add|Tensor.index_add(input, dim, index, source, *, alpha, out=None)
 */
TL_API tl_tensor *tl_index_add_scaled(tl_tensor *input, int64_t dim, tl_tensor *index,
                                      tl_tensor *source, tl_operand *alpha);

/** @python Tensor.index_add_(input, dim, index, source, *, alpha) */
TL_API tl_tensor *tl_index_add_scaled_(tl_tensor *input, int64_t dim, tl_tensor *index,
                                       tl_tensor *source, tl_operand *alpha);

/** A copy whose slices at `index` along `dim` are those of `source`.
 *
 * @python index_copy|Tensor.index_copy(input, dim, index, source, *, out=None)
 */
TL_API tl_tensor *tl_index_copy(tl_tensor *input, int64_t dim, tl_tensor *index, tl_tensor *source);

/** @python Tensor.index_copy_(input, dim, index, source) */
TL_API tl_tensor *tl_index_copy_(tl_tensor *input, int64_t dim, tl_tensor *index,
                                 tl_tensor *source);

/** A copy whose slices at `index` along `dim` are filled with `value`.
 *
 * @python index_fill|Tensor.index_fill(input, dim, index, value)
 */
TL_API tl_tensor *tl_index_fill(tl_tensor *input, int64_t dim, tl_tensor *index, tl_operand *value);

/** @python Tensor.index_fill_(input, dim, index, value) */
TL_API tl_tensor *tl_index_fill_(tl_tensor *input, int64_t dim, tl_tensor *index,
                                 tl_operand *value);

/** The elements at `index`, which counts them in row-major order.
 *
 * @python take|Tensor.take(input, index, *, out=None)
 */
TL_API tl_tensor *tl_take(tl_tensor *input, tl_tensor *index);

/** The reverse of take, into a copy of `input`.
 *
 * @python put|Tensor.put(input, index, source, accumulate=False)
 */
TL_API tl_tensor *tl_put(tl_tensor *input, tl_tensor *index, tl_tensor *source, bool accumulate);

/** @python Tensor.put_(input, index, source, accumulate=False) */
TL_API tl_tensor *tl_put_(tl_tensor *input, tl_tensor *index, tl_tensor *source, bool accumulate);

/** gather, with the other dimensions broadcast; without `dim`, over all the elements.
 *
 * @python take_along_dim|Tensor.take_along_dim(input, indices, dim=None, *, out=None)
 */
TL_API tl_tensor *tl_take_along_dim(tl_tensor *input, tl_tensor *indices, tl_optional_int dim);

/** For dim = 1: result[i][j][k] = input[i][index[i][j][k]][k].
 *
 * @python gather|Tensor.gather(input, dim, index, *, sparse_grad=False, out=None)
 */
TL_API tl_tensor *tl_gather(tl_tensor *input, int64_t dim, tl_tensor *index);

/** The reverse of gather, into a copy of `input`.
 *
 * @python scatter|Tensor.scatter(input, dim, index, src, *, out=None)
 * @python scatter|Tensor.scatter(input, dim, index, value:src, *, out=None)
 */
TL_API tl_tensor *tl_scatter(tl_tensor *input, int64_t dim, tl_tensor *index, tl_operand *src);

/** @python Tensor.scatter_(input, dim, index, src)
 * @python Tensor.scatter_(input, dim, index, value:src)
 */
TL_API tl_tensor *tl_scatter_(tl_tensor *input, int64_t dim, tl_tensor *index, tl_operand *src);

/** A scatter that adds to what is there.
 *
 * @python scatter_add|Tensor.scatter_add(input, dim, index, src, *, out=None)
 */
TL_API tl_tensor *tl_scatter_add(tl_tensor *input, int64_t dim, tl_tensor *index, tl_tensor *src);

/** @python Tensor.scatter_add_(input, dim, index, src) */
TL_API tl_tensor *tl_scatter_add_(tl_tensor *input, int64_t dim, tl_tensor *index, tl_tensor *src);

/** A scatter that combines values with the same index, by "sum" (or "add"), "prod" (or "multiply"),
 * "mean", "amax" or "amin". With `include_self`, the one that was there is among them.
 *
 * @python scatter_reduce|Tensor.scatter_reduce(input, dim, index, src, reduce, *, include_self=True, out=None)
 */
TL_API tl_tensor *tl_scatter_reduce(tl_tensor *input, int64_t dim, tl_tensor *index,
                                    tl_operand *src, const char *reduce, bool include_self);

/** @python Tensor.scatter_reduce_(input, dim, index, src, reduce, *, include_self=True) */
TL_API tl_tensor *tl_scatter_reduce_(tl_tensor *input, int64_t dim, tl_tensor *index,
                                     tl_operand *src, const char *reduce, bool include_self);

/** tl_scatter_reduce() with `include_self`.
 *
 * @python scatter|Tensor.scatter(input, dim, index, src, *, reduce, out=None)
 * @python scatter|Tensor.scatter(input, dim, index, value:src, *, reduce, out=None)
 */
TL_API tl_tensor *tl_scatter_with(tl_tensor *input, int64_t dim, tl_tensor *index, tl_operand *src,
                                  const char *reduce);

/** @python Tensor.scatter_(input, dim, index, src, *, reduce)
 * @python Tensor.scatter_(input, dim, index, value:src, *, reduce)
 */
TL_API tl_tensor *tl_scatter_with_(tl_tensor *input, int64_t dim, tl_tensor *index, tl_operand *src,
                                   const char *reduce);

/** A copy with the first elements of `source`, in row-major order, where `mask` holds.
 *
 * @python masked_scatter|Tensor.masked_scatter(input, mask, source)
 */
TL_API tl_tensor *tl_masked_scatter(tl_tensor *input, tl_tensor *mask, tl_tensor *source);

/** @python Tensor.masked_scatter_(input, mask, source) */
TL_API tl_tensor *tl_masked_scatter_(tl_tensor *input, tl_tensor *mask, tl_tensor *source);

/** A vector of the elements where `mask` holds. The two broadcast.
 *
 * @python masked_select|Tensor.masked_select(input, mask, *, out=None)
 */
TL_API tl_tensor *tl_masked_select(tl_tensor *input, tl_tensor *mask);

/** int64 [count, ndim]: the indices of the nonzero elements, first to last. It is column-major.
 *
 * @python _nonzero(input)
 * @python argwhere|Tensor.argwhere(input)
 */
TL_API tl_tensor *tl_nonzero(tl_tensor *input);

#endif
