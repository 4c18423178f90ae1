/* Lists of tensors with names: the state of a module or an optimiser, or what a file holds.
 *
 * A result belongs to the innermost scope, and borrows its tensors from the lists given. */
#ifndef TALLOW_NAMED_H
#define TALLOW_NAMED_H

#include <tallow/types.h>

/** One item of such a list. */
typedef struct {
    const char *name;
    tl_tensor *tensor;
} tl_named_tensor;

/** A borrowed list. After a failure, a result has NULL `items` and a negative `count`, and as an
 * argument it passes that failure on. */
typedef struct {
    const tl_named_tensor *items;
    int count;
} tl_named_tensors;

#ifndef __cplusplus
/** As in TL_NAMED_TENSORS({"weight", w}, {"bias", b}). It lasts until the end of its block. */
#define TL_NAMED_TENSORS(...)                   \
    ((tl_named_tensors){                        \
        (const tl_named_tensor[]){__VA_ARGS__}, \
        (int)(sizeof((const tl_named_tensor[]){__VA_ARGS__}) / sizeof(tl_named_tensor))})
#endif

/** The empty list. */
#define TL_NO_NAMED_TENSORS TL_LITERAL(tl_named_tensors, NULL, 0)

/** The first tensor called `name`. Fails with TL_ERR_VALUE if there is none. */
TL_API tl_tensor *tl_named_find(tl_named_tensors tensors, const char *name);

/** Those whose names begin with `prefix`, such as "model.", under the rest of their names. */
TL_API tl_named_tensors tl_named_select(tl_named_tensors tensors, const char *prefix);

/** `tensors`, followed by `more` with `prefix` before each of its names. */
TL_API tl_named_tensors tl_named_join(tl_named_tensors tensors, const char *prefix,
                                      tl_named_tensors more);

#endif
