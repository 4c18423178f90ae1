/* Matrix products. Both factors have one dtype. */
#ifndef TALLOW_LINALG_H
#define TALLOW_LINALG_H

#include <tallow/types.h>

/** Leading dimensions broadcast. A vector counts as a row on the left, a column on the right.
 *
 * @python matmul|Tensor.matmul|Tensor.__matmul__(input, other)
 */
TL_API tl_tensor *tl_matmul(tl_tensor *input, tl_tensor *other);

/** Of two matrices.
 *
 * @python mm|Tensor.mm(input, mat2)
 */
TL_API tl_tensor *tl_mm(tl_tensor *input, tl_tensor *mat2);

/** Of two equal batches of matrices.
 *
 * @python bmm|Tensor.bmm(input, mat2)
 */
TL_API tl_tensor *tl_bmm(tl_tensor *input, tl_tensor *mat2);

/** Of two vectors.
 *
 * @python dot|Tensor.dot(input, tensor)
 */
TL_API tl_tensor *tl_dot(tl_tensor *input, tl_tensor *tensor);

/** input weight^T + bias, along the last dimension. `bias` may be TL_NONE.
 *
 * @python nn.functional.linear(input, weight, bias=None)
 */
TL_API tl_tensor *tl_linear(tl_tensor *input, tl_tensor *weight, tl_tensor *bias);

#endif
