/* Changing how a tensor sees its memory, while it keeps its identity. */
#ifndef TALLOW_AUTOGRAD_VIEW_H
#define TALLOW_AUTOGRAD_VIEW_H

#include "autograd/record.h"

/* Gives `input` the layout and history of the view that `make` takes of it. Returns `input`. If it
 * is a base, the views taken so far no longer follow its history: their steps start from a shape
 * that it has left. */
tl_tensor *tl_view_in_place(tl_tensor *input, tl_tensor *(*make)(tl_tensor *, const void *args),
                            const void *args);

#endif
