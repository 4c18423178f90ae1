/* What each operator does under autocast. */
#ifndef TALLOW_OPS_AUTOCAST_POLICIES_H
#define TALLOW_OPS_AUTOCAST_POLICIES_H

typedef enum { TL_AUTOCAST_CPU, TL_AUTOCAST_CUDA, TL_AUTOCAST_DEVICE_TYPES } tl_autocast_device;

typedef enum {
    TL_POLICY_KEEP,    /* casts nothing */
    TL_POLICY_LOWER,   /* to the lower precision */
    TL_POLICY_FLOAT32, /* to float32 */
    TL_POLICY_WIDEST,  /* to the widest dtype among the operands */
    TL_POLICY_REFUSE,  /* fails, since no cast makes it safe */
} tl_autocast_policy;

typedef struct {
    const char *name;
    tl_autocast_policy policies[TL_AUTOCAST_DEVICE_TYPES];
    const char *substitute; /* for an operator that is refused */
} tl_autocast_row;

/* NULL for an operator that has none. */
const tl_autocast_row *tl_autocast_row_of(const char *name);

#endif
