/* What modules and optimisers share for saving and loading their state. */
#ifndef TALLOW_NN_NAMED_H
#define TALLOW_NN_NAMED_H

#include <tallow/named.h>

#define TL_FAILED_NAMES ((tl_named_tensors){NULL, -1})

/* Passes on the failure behind the list or a tensor in it, and refuses an item without a name. */
tl_status tl_check_named(tl_named_tensors tensors);

/* The first tensor called `name` in a list that has been checked, or TL_NONE. */
tl_tensor *tl_named_or_none(tl_named_tensors tensors, const char *name);

/* Fails unless `state` has just the names and shapes of `own`, which is that of the `owner`. */
tl_status tl_check_state(tl_named_tensors own, tl_named_tensors state, const char *owner);

#endif
