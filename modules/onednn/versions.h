/* Wrappers for the few calls that differ between oneDNN 2 and 3. */
#ifndef TALLOW_ONEDNN_VERSIONS_H
#define TALLOW_ONEDNN_VERSIONS_H

#include <oneapi/dnnl/dnnl.h>
#include <stdlib.h>

#include "kernel/conv.h"

#if DNNL_VERSION_MAJOR >= 3
typedef dnnl_memory_desc_t owned_format;
typedef const_dnnl_memory_desc_t format;
#else
typedef dnnl_memory_desc_t *owned_format;
typedef const dnnl_memory_desc_t *format;
#endif

typedef struct {
    format x, w, y, bias; /* the bias may be NULL */
    dnnl_dims_t stride, dilation, before, after;
} geometry;

#if DNNL_VERSION_MAJOR >= 3

/* NULL strides leave the layout for oneDNN to choose. */
static inline dnnl_status_t new_format(owned_format *made, dnnl_data_type_t type, int ndim,
                                       const dnnl_dim_t *shape, const dnnl_dim_t *strides)
{
    return strides ? dnnl_memory_desc_create_with_strides(made, ndim, shape, type, strides)
                   : dnnl_memory_desc_create_with_tag(made, ndim, shape, type, dnnl_format_tag_any);
}

static inline void free_format(owned_format made)
{
    if (made)
        dnnl_memory_desc_destroy(made);
}

/* A gradient needs the forward pass's plan as its `hint`. */
static inline dnnl_status_t new_plan(dnnl_primitive_desc_t *plan, tl_conv_pass pass,
                                     const geometry *g, dnnl_engine_t engine,
                                     const_dnnl_primitive_desc_t hint,
                                     const_dnnl_primitive_attr_t attributes)
{
    if (pass == TL_CONV_FORWARD)
        return dnnl_convolution_forward_primitive_desc_create(
            plan, engine, dnnl_forward_training, dnnl_convolution_direct, g->x, g->w, g->bias, g->y,
            g->stride, g->dilation, g->before, g->after, attributes);
    if (pass == TL_CONV_INPUT_GRAD)
        return dnnl_convolution_backward_data_primitive_desc_create(
            plan, engine, dnnl_convolution_direct, g->x, g->w, g->y, g->stride, g->dilation,
            g->before, g->after, hint, attributes);
    return dnnl_convolution_backward_weights_primitive_desc_create(
        plan, engine, dnnl_convolution_direct, g->x, g->w, NULL, g->y, g->stride, g->dilation,
        g->before, g->after, hint, attributes);
}

#else

static inline dnnl_status_t new_format(owned_format *made, dnnl_data_type_t type, int ndim,
                                       const dnnl_dim_t *shape, const dnnl_dim_t *strides)
{
    if (!(*made = malloc(sizeof **made)))
        return dnnl_out_of_memory;
    return strides ? dnnl_memory_desc_init_by_strides(*made, ndim, shape, type, strides)
                   : dnnl_memory_desc_init_by_tag(*made, ndim, shape, type, dnnl_format_tag_any);
}

static inline void free_format(owned_format made)
{
    free(made);
}

static inline dnnl_status_t describe_pass(dnnl_convolution_desc_t *operation, tl_conv_pass pass,
                                          const geometry *g)
{
    if (pass == TL_CONV_FORWARD)
        return dnnl_dilated_convolution_forward_desc_init(
            operation, dnnl_forward_training, dnnl_convolution_direct, g->x, g->w, g->bias, g->y,
            g->stride, g->dilation, g->before, g->after);
    if (pass == TL_CONV_INPUT_GRAD)
        return dnnl_dilated_convolution_backward_data_desc_init(operation, dnnl_convolution_direct,
                                                                g->x, g->w, g->y, g->stride,
                                                                g->dilation, g->before, g->after);
    return dnnl_dilated_convolution_backward_weights_desc_init(operation, dnnl_convolution_direct,
                                                               g->x, g->w, NULL, g->y, g->stride,
                                                               g->dilation, g->before, g->after);
}

static inline dnnl_status_t new_plan(dnnl_primitive_desc_t *plan, tl_conv_pass pass,
                                     const geometry *g, dnnl_engine_t engine,
                                     const_dnnl_primitive_desc_t hint,
                                     const_dnnl_primitive_attr_t attributes)
{
    dnnl_convolution_desc_t operation;
    dnnl_status_t status = describe_pass(&operation, pass, g);
    return status ? status : dnnl_primitive_desc_create(plan, &operation, attributes, engine, hint);
}

#endif

#endif
