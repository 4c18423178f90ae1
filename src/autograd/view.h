/* In-place changes of a tensor's layout, and views given by strides. */
#ifndef TALLOW_AUTOGRAD_VIEW_H
#define TALLOW_AUTOGRAD_VIEW_H

#include "autograd/record.h"

/* Gives `input` the layout and history of the view that `make` takes of it. Returns `input`. If it
 * is a base, the views taken so far no longer follow its history: their steps start from a shape
 * that it has left. */
tl_tensor *tl_view_in_place(tl_tensor *input, tl_tensor *(*make)(tl_tensor *, const void *args),
                            const void *args);

/* Layouts over one storage. */
typedef struct {
    tl_layout input, base, view;
} tl_strided_args;

extern const tl_view_step tl_strided_step;

/* A recorded view with any tl_layout that stays inside the storage of `input`. */
tl_tensor *tl_strided_view(tl_tensor *input, const void *layout);

#endif
