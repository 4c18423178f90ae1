/* For libraries built on tallow, such as libtallow-io, so that they can follow its conventions. */
#ifndef TALLOW_EXTEND_H
#define TALLOW_EXTEND_H

#include <tallow/types.h>

typedef struct {
    const char *name;
    const void *caller;
} tl_credit;

/** Until tl_credit_end() gets the result, errors carry `name`, which is static, and they and new
 * nodes point to the return address `caller`. Where calls nest, the outermost counts. */
TL_API tl_credit tl_credit_begin(const char *name, const void *caller);
TL_API void tl_credit_end(const tl_credit *outer);

/** Credits the rest of the enclosing function to `name` and to that function's caller. */
#define TL_CREDIT(name)                                                      \
    tl_credit outer_credit __attribute__((cleanup(tl_credit_end), unused)) = \
        tl_credit_begin(name, __builtin_return_address(0))

/** Zeroed memory that belongs to the innermost scope, aligned to 8 bytes. */
TL_API void *tl_scope_memory(size_t count, size_t size);

/** Fails with TL_ERR_IO, as in "cannot open 'x': Permission denied" for the action "open". */
TL_API tl_status tl_raise_errno(int error_number, const char *action, const char *path);

#endif
