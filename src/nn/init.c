/* Starting values for parameters. */
#include <math.h>

#include "ops/common/operator.h"

typedef tl_tensor *distribution(tl_tensor *tensor, double a, double b, tl_generator *generator);

static tl_tensor *draw(tl_tensor *tensor, distribution *fill, double a, double b)
{
    bool was_enabled = tl_set_grad_enabled(false);
    tl_tensor *filled = fill(tensor, a, b, NULL);
    tl_set_grad_enabled(was_enabled);
    return filled ? tensor : NULL;
}

static tl_tensor *fill_constant(tl_tensor *tensor, double value, double unused,
                                tl_generator *generator)
{
    return tl_fill_(tensor, tl_number(value));
}

tl_tensor *tl_init_constant(tl_tensor *tensor, double value)
{
    TL_OPERATOR("init_constant");
    return draw(tensor, fill_constant, value, 0);
}

tl_tensor *tl_init_uniform(tl_tensor *tensor, double low, double high)
{
    TL_OPERATOR("init_uniform");
    return draw(tensor, tl_uniform_, low, high);
}

tl_tensor *tl_init_normal(tl_tensor *tensor, double mean, double std)
{
    TL_OPERATOR("init_normal");
    return draw(tensor, tl_normal_, mean, std);
}

/* Mean 0 and variance gain^2 / fan, where `out_share` of the fan is fan_out and the rest fan_in. */
static tl_tensor *draw_for_fan(tl_tensor *tensor, distribution *fill, double gain, double out_share)
{
    if (!TL_PRESENT(tensor))
        return NULL;
    if (tl_ndim(tensor) < 2)
        return tl_fail_null(TL_ERR_VALUE, "a fan needs two dimensions or more, but tensor is %s",
                            tl_shape_string(tensor).text);
    if (!tl_numel(tensor))
        return tensor;
    double elements = (double)tl_numel(tensor);
    double fan_in = elements / tl_size(tensor, 0), fan_out = elements / tl_size(tensor, 1);
    double std = gain / sqrt((1 - out_share) * fan_in + out_share * fan_out);
    return fill == tl_uniform_ ? draw(tensor, fill, -sqrt(3) * std, sqrt(3) * std)
                               : draw(tensor, fill, 0, std);
}

tl_tensor *tl_init_kaiming_uniform(tl_tensor *tensor, double gain)
{
    TL_OPERATOR("init_kaiming_uniform");
    return draw_for_fan(tensor, tl_uniform_, gain, 0);
}

tl_tensor *tl_init_kaiming_normal(tl_tensor *tensor, double gain)
{
    TL_OPERATOR("init_kaiming_normal");
    return draw_for_fan(tensor, tl_normal_, gain, 0);
}

tl_tensor *tl_init_xavier_uniform(tl_tensor *tensor, double gain)
{
    TL_OPERATOR("init_xavier_uniform");
    return draw_for_fan(tensor, tl_uniform_, gain, 0.5);
}

tl_tensor *tl_init_xavier_normal(tl_tensor *tensor, double gain)
{
    TL_OPERATOR("init_xavier_normal");
    return draw_for_fan(tensor, tl_normal_, gain, 0.5);
}
