/* How an operator takes part in autocast. Its row in policies.c says what happens.
 *
 * Put one of these macros after TL_OPERATOR. It acts only in the outermost operator, and never in a
 * derivative. A failure leaves NULL in the operands, and so flows on to the result. */
#ifndef TALLOW_OPS_AUTOCAST_AUTOCAST_H
#define TALLOW_OPS_AUTOCAST_AUTOCAST_H

#include "tensor/tensor.h"

/* Whether autocast is on in this thread, for any type of device. */
extern _Thread_local bool tl_is_autocasting;

void tl_autocast_operands(const char *name, tl_tensor **const operands[], int count);
void tl_autocast_list(const char *name, tl_tensors *operands);
void tl_autocast_result(const char *name, const tl_tensor *input, tl_dtype *dtype);

#define TL_IF_AUTOCASTING(call, action) \
    (__builtin_expect(!(call)->outer_name && tl_is_autocasting, 0) ? (action) : (void)0)

/* Takes the addresses of the operands, and replaces each with its cast. */
#define TL_AUTOCAST(...) TL_AUTOCAST_AS(this_call.thread->operator_name, __VA_ARGS__)

/* The same by another operator's row, where the arguments decide which operator this is. */
#define TL_AUTOCAST_AS(name, ...) TL_AUTOCAST_STEP(&this_call, name, __VA_ARGS__)

/* The same for one step of the operator whose `this_call` is at `call`. */
#define TL_AUTOCAST_STEP(call, name, ...)                                \
    TL_IF_AUTOCASTING(                                                   \
        call, tl_autocast_operands(name, (tl_tensor * *[]){__VA_ARGS__}, \
                                   sizeof((tl_tensor **[]){__VA_ARGS__}) / sizeof(void *)))

/* TL_AUTOCAST for the address of a tl_tensors. */
#define TL_AUTOCAST_LIST(operands) \
    TL_IF_AUTOCASTING(&this_call, tl_autocast_list(this_call.thread->operator_name, operands))

/* For an operator that takes its result's dtype: sets that, unless the caller has, and casts
 * nothing. */
#define TL_AUTOCAST_RESULT(input, dtype) \
    TL_IF_AUTOCASTING(&this_call, tl_autocast_result(this_call.thread->operator_name, input, dtype))

#endif
