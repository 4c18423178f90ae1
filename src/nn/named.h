/* What modules and optimisers share for saving and loading their state. */
#ifndef TALLOW_NN_NAMED_H
#define TALLOW_NN_NAMED_H

#include <tallow/named.h>

#define TL_FAILED_NAMES ((tl_named_tensors){NULL, -1})

/* Passes on the failure behind the list or a tensor in it, and refuses an item without a name. */
tl_status tl_check_named(tl_named_tensors tensors);

/* A checked copy of the list in the order of its names, in the innermost scope. */
tl_named_tensors tl_sorted_by_name(tl_named_tensors tensors);

/* The tensor called `name` in such a copy, or TL_NONE. */
tl_tensor *tl_look_up(tl_named_tensors sorted, const char *name);

/* Fails unless `sorted_state` has just the names and shapes of `own`, the state of the `owner`. */
tl_status tl_check_state(tl_named_tensors own, tl_named_tensors sorted_state, const char *owner);

#endif
