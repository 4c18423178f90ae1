/* What a module is made of. Its members are fixed when it is made, so there are no cycles. */
#ifndef TALLOW_NN_MODULE_H
#define TALLOW_NN_MODULE_H

#include <tallow/tallow.h>

#include "base/error.h"

typedef enum { TL_PARAMETER = 1, TL_BUFFER = 2, TL_CHILD = 4 } tl_member_kind;

typedef struct {
    tl_member_kind kind;
    char *name;
    void *handle;
} tl_member;

struct tl_module {
    tl_object object;
    tl_tensor *(*forward)(tl_module *self, tl_tensor *input, void *data);
    tl_boxed_payload *payload;
    bool is_training, is_custom;
    int depth; /* of the longest chain of children, which bounds every recursion */
    int member_count;
    tl_member members[]; /* parameters, buffers, then children, each in the order given */
};

/* One of the library's own layers, whose `forward` gets a copy of `settings` as its data. */
tl_module *tl_layer_new(tl_module_parts parts, const void *settings, size_t size);

/* The layer's tensor at `position`, or TL_NONE past the last. */
static inline tl_tensor *tl_layer_tensor(const tl_module *layer, int position)
{
    return position < layer->member_count ? layer->members[position].handle : TL_NONE;
}

#endif
