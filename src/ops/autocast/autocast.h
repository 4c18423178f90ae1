/* How an operator takes part in autocast. Its row in policies.c says what happens.
 *
 * Put one of these macros after TL_OPERATOR. It acts only in the outermost operator, and never in a
 * derivative. A failure leaves NULL in the operands, and so flows on to the result. */
#ifndef TALLOW_OPS_AUTOCAST_AUTOCAST_H
#define TALLOW_OPS_AUTOCAST_AUTOCAST_H

#include "tensor/tensor.h"

/* Whether autocast is on in this thread, for any type of device. */
extern _Thread_local bool tl_is_autocasting;

void tl_autocast_operands(tl_tensor **const operands[], int count);
void tl_autocast_list(tl_tensors *operands);
void tl_autocast_result(const tl_tensor *input, tl_dtype *dtype);

#define TL_IF_AUTOCASTING(call) \
    (__builtin_expect(!this_call.outer_name && tl_is_autocasting, 0) ? (call) : (void)0)

/* Takes the addresses of the operands, and replaces each with its cast. */
#define TL_AUTOCAST(...)                    \
    TL_IF_AUTOCASTING(tl_autocast_operands( \
        (tl_tensor **[]){__VA_ARGS__}, sizeof((tl_tensor **[]){__VA_ARGS__}) / sizeof(void *)))

/* The same for the address of a tl_tensors. */
#define TL_AUTOCAST_LIST(operands) TL_IF_AUTOCASTING(tl_autocast_list(operands))

/* For an operator that takes its result's dtype: sets that, unless the caller has, and casts
 * nothing. */
#define TL_AUTOCAST_RESULT(input, dtype) TL_IF_AUTOCASTING(tl_autocast_result(input, dtype))

#endif
