#include "support/harness.h"

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <tallow/host.h>

static tl_tensor *noise(tl_ints shape)
{
    return tl_randn(shape, NULL, NULL);
}

static tl_tensor *weight_of(tl_module *layer)
{
    return tl_module_tensor(layer, "weight");
}

static tl_tensor *bias_of(tl_module *layer)
{
    return tl_module_tensor(layer, "bias");
}

static void assert_names(tl_named_tensors tensors, const char *expected)
{
    char joined[256] = "";
    assert_made(tensors.items);
    for (int i = 0; i < tensors.count; i++)
        snprintf(strchr(joined, 0), sizeof joined - strlen(joined), i ? " %s" : "%s",
                 tensors.items[i].name);
    assert_string_equal(joined, expected);
}

static tl_module *small_network(void)
{
    tl_module *features = tl_nn_sequential(TL_MODULES(tl_nn_conv2d(1, 4, TL_INTS(3), false, NULL),
                                                      tl_nn_batch_norm(4, NULL), tl_nn_relu(),
                                                      tl_nn_max_pool2d(TL_INTS(2), NULL)));
    tl_modules layers = TL_MODULES(features, tl_nn_flatten(), tl_nn_linear(16, 2, true));
    layers.names = (const char *[]){"features", "flatten", "head"};
    return tl_nn_sequential(layers);
}

TEST(a_convolution_layer_is_its_operator_and_keeps_a_copy_of_its_options)
{
    static const struct {
        tl_module *(*layer)(int64_t, int64_t, tl_ints, bool, const tl_conv_options *);
        tl_tensor *(*convolve)(tl_tensor *, tl_tensor *, tl_tensor *, const tl_conv_options *);
    } kinds[] = {
        {tl_nn_conv1d, tl_conv1d},
        {tl_nn_conv2d, tl_conv2d},
        {tl_nn_conv3d, tl_conv3d},
        {tl_nn_conv_transpose1d, tl_conv_transpose1d},
        {tl_nn_conv_transpose2d, tl_conv_transpose2d},
        {tl_nn_conv_transpose3d, tl_conv_transpose3d},
    };
    for (int kind = 0; kind < 6; kind++) {
        int rank = kind % 3 + 1;
        int64_t strides[] = {2, 3, 2};
        tl_conv_options options = {.stride = {strides, rank},
                                   .padding = TL_INTS(1),
                                   .dilation = TL_INTS(2),
                                   .output_padding = kind < 3 ? TL_NO_INTS : TL_INTS(1),
                                   .groups = TL_INT(2)};
        tl_module *layer =
            kinds[kind].layer(4, 6, (tl_ints){(const int64_t[]){3, 2, 1}, rank}, true, &options);
        tl_tensor *x = noise((tl_ints){(const int64_t[]){2, 4, 7, 6, 5}, 2 + rank});
        tl_tensor *expected = kinds[kind].convolve(x, weight_of(layer), bias_of(layer), &options);
        memset(strides, 0, sizeof strides);
        assert_close(tl_forward(layer, x), expected, 0);
        assert_int_equal(tl_size(expected, 1), 6);
        assert_int_equal(tl_size(weight_of(layer), -1), 4 - rank);
    }
    tl_module *same =
        tl_nn_conv1d(1, 1, TL_INTS(4), false, &(tl_conv_options){.padding_rule = "same"});
    assert_int_equal(tl_size(tl_forward(same, noise(TL_INTS(1, 9))), 1), 9);
}

TEST(layers_without_state_are_their_operators)
{
    tl_tensor *x = noise(TL_INTS(2, 6, 7)), *volume = noise(TL_INTS(2, 6, 7, 5));
    tl_ints k = TL_INTS(3);
    tl_pool_options o = {.stride = TL_INTS(2), .padding = TL_INTS(1), .ceil_mode = true};
    assert_close(tl_forward(tl_nn_max_pool1d(k, &o), x), tl_max_pool1d(x, k, &o), 0);
    assert_close(tl_forward(tl_nn_max_pool2d(k, NULL), x), tl_max_pool2d(x, k, NULL), 0);
    assert_close(tl_forward(tl_nn_max_pool3d(k, &o), volume), tl_max_pool3d(volume, k, &o), 0);
    assert_close(tl_forward(tl_nn_avg_pool1d(k, NULL), x), tl_avg_pool1d(x, k, NULL), 0);
    assert_close(tl_forward(tl_nn_avg_pool2d(k, &o), x), tl_avg_pool2d(x, k, &o), 0);
    assert_close(tl_forward(tl_nn_avg_pool3d(k, &o), volume), tl_avg_pool3d(volume, k, &o), 0);
    assert_close(tl_forward(tl_nn_adaptive_avg_pool1d(k), x), tl_adaptive_avg_pool1d(x, k), 0);
    assert_close(tl_forward(tl_nn_adaptive_avg_pool2d(k), x), tl_adaptive_avg_pool2d(x, k), 0);
    assert_close(tl_forward(tl_nn_adaptive_avg_pool3d(k), volume),
                 tl_adaptive_avg_pool3d(volume, k), 0);
    assert_close(tl_forward(tl_nn_flatten(), x), tl_view(x, TL_INTS(2, 42)), 0);
    assert_close(tl_forward(tl_nn_relu(), VALUES(-2, 3)), VALUES(0, 3), 0);
    assert_close(tl_forward(tl_nn_leaky_relu(0.5), VALUES(-2, 3)), VALUES(-1, 3), 0);
    assert_close(tl_forward(tl_nn_function(tl_neg), VALUES(-2, 3)), VALUES(2, -3), 0);
    assert_ptr_equal(tl_forward(tl_nn_sequential((tl_modules){0}), x), x);
}

TEST(batch_norm_and_dropout_follow_the_mode)
{
    tl_batch_norm_options options = {.momentum = TL_REAL(0.5), .eps = TL_REAL(3)};
    tl_module *model =
        tl_nn_sequential(TL_MODULES(tl_nn_batch_norm(1, &options), tl_nn_dropout(1)));
    tl_tensor *x = tl_cast(tl_view(VALUES(1, 5), TL_INTS(2, 1)), TL_F32);
    assert_close(tl_forward(model, x), tl_zeros_like(x, NULL), 0);
    assert_ok(tl_set_training(model, false));
    assert_false(tl_is_training(tl_submodule(model, "1")));
    assert_close(tl_flatten(tl_forward(model, x), 0, 1), VALUES(-0.5 / sqrt(7.5), 3.5 / sqrt(7.5)),
                 1e-6);
    assert_close(tl_module_tensor(model, "0.num_batches_tracked"), tl_number(1), 0);
}

TEST(tensors_have_dotted_names_and_shared_ones_are_trained_once)
{
    tl_module *model = small_network();
    assert_names(tl_named_parameters(model),
                 "features.0.weight features.1.weight features.1.bias head.weight head.bias");
    assert_names(tl_named_buffers(model),
                 "features.1.running_mean features.1.running_var features.1.num_batches_tracked");
    assert_ptr_equal(tl_parameters(model).items[3], tl_module_tensor(model, "head.weight"));
    assert_fails(!tl_submodule(model, "head.weight"), TL_ERR_VALUE, "no module at 'head.weight'");
    assert_fails(!tl_module_tensor(model, "features"), TL_ERR_VALUE, "no parameter or buffer");

    tl_module *shared = tl_nn_linear(2, 2, false),
              *twice = tl_nn_sequential(TL_MODULES(shared, shared));
    assert_names(tl_named_parameters(twice), "0.weight");
    assert_names(tl_state_dict(twice), "0.weight 1.weight");
}

TEST(state_is_loaded_whole_or_not_at_all)
{
    tl_module *layer = tl_nn_linear(1, 1, true);
    tl_tensor *three = VALUES(3), *two = tl_view(VALUES(2), TL_INTS(1, 1)), *zero = VALUES(0);
    assert_ok(tl_load_state_dict(layer, TL_NAMED_TENSORS({"bias", three}, {"weight", two})));
    assert_fails(tl_load_state_dict(layer, TL_NAMED_TENSORS({"bias", zero})), TL_ERR_VALUE,
                 "the module has 'weight', but the state does not");
    assert_fails(tl_load_state_dict(layer, TL_NAMED_TENSORS({"bias", zero}, {"gain", two})),
                 TL_ERR_VALUE, "the state has 'gain'");
    assert_fails(tl_load_state_dict(layer, TL_NAMED_TENSORS({"bias", zero}, {"bias", zero})),
                 TL_ERR_VALUE, "twice");
    assert_fails(tl_load_state_dict(layer, TL_NAMED_TENSORS({"bias", zero}, {"weight", zero})),
                 TL_ERR_SHAPE, "'weight' is [1] in the state, but [1, 1] in the module");
    assert_close(tl_forward(layer, tl_ones(TL_INTS(1), NULL)), VALUES(5), 0);
    assert_true(tl_is_leaf(weight_of(layer)) && tl_is_grad_enabled());
}

TEST(conversion_keeps_the_tensors_and_spares_those_it_does_not_suit)
{
    tl_module *model = tl_nn_sequential(
        TL_MODULES(tl_nn_conv2d(3, 4, TL_INTS(2), true, NULL), tl_nn_batch_norm(4, NULL)));
    tl_tensor *weight = tl_module_tensor(model, "0.weight"), *x = noise(TL_INTS(2, 3, 5, 5));
    tl_tensor *before = tl_forward(model, x);
    assert_made(
        tl_module_to(model, &(tl_tensor_options){TL_F64, .memory_format = TL_CHANNELS_LAST}));
    assert_true(tl_dtype_of(weight) == TL_F64 && tl_is_contiguous(weight, TL_CHANNELS_LAST));
    assert_true(tl_requires_grad(weight));
    assert_int_equal(tl_dtype_of(tl_module_tensor(model, "1.num_batches_tracked")), TL_I64);
    assert_close(tl_forward(model, tl_cast(x, TL_F64)), before, 1e-5);
    assert_fails(!tl_module_to(model, &(tl_tensor_options){TL_I32}), TL_ERR_TYPE, "int32");
}

static tl_tensor *run_residual(tl_module *self, tl_tensor *input, void *data)
{
    tl_tensor *branch = tl_forward(tl_submodule(self, "branch.0"), input);
    return tl_add(input, tl_mul(branch, tl_module_tensor(self, "gain")));
}

static void count_destruction(void *count)
{
    ++*(int *)count;
}

static tl_module *residual(tl_module *layer, tl_payload payload)
{
    tl_module *branch = tl_nn_sequential(TL_MODULES(layer));
    return tl_nn_custom(&(tl_module_parts){run_residual, payload,
                                           .children = {&branch, 1, (const char *[]){"branch"}},
                                           .parameters = TL_NAMED_TENSORS({"gain", VALUES(10)})});
}

TEST(a_custom_module_trains_its_parameters_and_owns_its_payload)
{
    int destroyed = 0;
    tl_scope scope = tl_scope_open();
    tl_module *block = residual(tl_nn_relu(), (tl_payload){&destroyed, count_destruction});
    tl_tensor *y = tl_forward(block, VALUES(2));
    assert_close(y, VALUES(22), 0);
    assert_ok(tl_backward(y));
    assert_close(tl_grad(tl_parameters(block).items[0]), VALUES(2), 0);
    assert_int_equal(destroyed, 0);
    tl_scope_close(scope);
    assert_int_equal(destroyed, 1);
    assert_fails(!residual(tl_nn_dropout(2), (tl_payload){&destroyed, count_destruction}),
                 TL_ERR_VALUE, "nn_dropout: p is a probability");
    assert_int_equal(destroyed, 2);
}

TEST(errors_name_the_module_and_the_callers_file)
{
    assert_null(tl_forward(small_network(), noise(TL_INTS(2, 3, 6, 6))));
    assert_string_equal(tl_error_operator(tl_last_error()), "conv2d");
    assert_int_equal(tl_error_note_count(tl_last_error()), 1);
    assert_fails(true, TL_ERR_SHAPE, "module features.0");

    tl_module *model = tl_nn_sequential(
        TL_MODULES(tl_nn_relu(), residual(tl_nn_linear(1, 1, false), TL_NO_PAYLOAD)));
    tl_tensor *y =
        tl_forward(model, tl_ones(TL_INTS(1, 1), &(tl_tensor_options){.requires_grad = true}));
    assert_made(tl_init_constant(tl_module_tensor(model, "1.branch.0.weight"), 0));
    assert_int_equal(tl_backward(y), TL_ERR_AUTOGRAD);
    assert_null(strstr(tl_error_report(tl_last_error()), "src/nn"));
    assert_fails(true, TL_ERR_AUTOGRAD, "1.branch.0");
    assert_int_equal(tl_swap_path(0), 0);
}

TEST(bad_settings_are_refused_when_the_layer_is_made)
{
    tl_ints three = TL_INTS(3);
    assert_fails(!tl_nn_conv2d(3, 4, three, true, &(tl_conv_options){.groups = TL_INT(2)}),
                 TL_ERR_ARGUMENT, "nn_conv2d: groups=2");
    assert_fails(!tl_nn_conv2d(3, 4, three, true, &(tl_conv_options){.groups = TL_INT(0)}),
                 TL_ERR_ARGUMENT, "groups=0");
    assert_fails(!tl_nn_conv2d(3, 4, three, true, &(tl_conv_options){.padding_rule = "full"}),
                 TL_ERR_ARGUMENT, "\"full\"");
    assert_fails(!tl_nn_conv2d(3, 4, TL_INTS(3, 3, 3, 3), true, NULL), TL_ERR_ARGUMENT,
                 "kernel_size");
    assert_fails(!tl_nn_max_pool2d(TL_NO_INTS, NULL), TL_ERR_ARGUMENT, "kernel_size is empty");
    assert_fails(!tl_nn_linear(-1, 2, true), TL_ERR_SHAPE, "nn_linear");
    assert_fails(!tl_nn_custom(NULL), TL_ERR_TYPE, "forward");
    assert_fails(!tl_forward(NULL, VALUES(1)), TL_ERR_TYPE, "NULL");

    tl_modules layers = TL_MODULES(tl_nn_relu(), tl_nn_relu());
    layers.names = (const char *[]){"a", "a"};
    assert_fails(!tl_nn_sequential(layers), TL_ERR_VALUE, "two members are named 'a'");
    layers.names = (const char *[]){"a", "b.c"};
    assert_fails(!tl_nn_sequential(layers), TL_ERR_VALUE, "no dot");

    tl_module *deep = tl_nn_relu();
    for (int i = 0; i < 100; i++)
        deep = tl_nn_sequential(TL_MODULES(deep));
    assert_close(tl_forward(deep, VALUES(-1)), VALUES(0), 0);
    assert_fails(!tl_nn_sequential(TL_MODULES(deep)), TL_ERR_VALUE, "at most 100 deep");
}

static void assert_spread(tl_tensor *tensor, double variance, bool is_uniform)
{
    assert_made(tensor);
    double mean_square = tl_item(tl_mean(tl_square(tensor)));
    double largest = tl_item(tl_amax(tl_abs(tensor), TL_NO_INTS, false));
    assert_true(fabs(mean_square / variance - 1) < 0.03);
    assert_int_equal(largest <= 1.0001 * sqrt(3 * variance), is_uniform);
}

TEST(initialisers_give_the_variance_that_they_promise)
{
    tl_manual_seed(1);
    tl_tensor *weight = weight_of(tl_nn_conv2d(50, 150, TL_INTS(4, 2), false, NULL));
    assert_spread(weight, 1.0 / (3 * 400), true);
    assert_spread(tl_init_kaiming_uniform(weight, 2), 4.0 / 400, true);
    assert_spread(tl_init_kaiming_normal(weight, 2), 4.0 / 400, false);
    assert_spread(tl_init_xavier_uniform(weight, 2), 4.0 / 800, true);
    assert_spread(tl_init_xavier_normal(weight, 2), 4.0 / 800, false);
    assert_spread(tl_init_normal(weight, 0, 3), 9, false);
    assert_true(tl_is_leaf(weight) && tl_is_grad_enabled());
    assert_fails(!tl_init_xavier_normal(VALUES(1), 1), TL_ERR_VALUE, "two dimensions");
}

static double train_once(tl_module *model, tl_optimizer *optimizer, tl_tensor *images)
{
    tl_scope scope = tl_scope_open();
    tl_tensor *loss = tl_cross_entropy(tl_forward(model, images),
                                       tl_cast(VALUES(0, 1, 1, 0), TL_I64), TL_NONE, NULL);
    bool failed =
        tl_optimizer_zero_grad(optimizer) || tl_backward(loss) || tl_optimizer_step(optimizer);
    double value = failed ? NAN : tl_item(loss);
    tl_scope_close(scope);
    return value;
}

TEST(a_network_learns_a_batch)
{
    tl_manual_seed(1);
    tl_module *model = small_network();
    tl_optimizer *adam = tl_adam(tl_parameters(model), 0.05, NULL);
    tl_tensor *images = noise(TL_INTS(4, 1, 6, 6));
    assert_true(train_once(model, adam, images) > 0.3);
    for (int step = 0; step < 30; step++)
        train_once(model, adam, images);
    assert_true(train_once(model, adam, images) < 0.01);
}

static tl_status build_train_and_copy(void)
{
    tl_manual_seed(0);
    tl_module *model = small_network();
    tl_tensors parameters = tl_parameters(model);
    tl_optimizer *sgd = parameters.items ? tl_sgd(parameters, 0.1, NULL) : NULL;
    bool failed = !sgd || isnan(train_once(model, sgd, noise(TL_INTS(4, 1, 6, 6)))) ||
                  tl_load_state_dict(small_network(), tl_state_dict(model)) ||
                  !tl_module_to(model, &(tl_tensor_options){TL_F64});
    return failed ? tl_last_status() : sweep_result(parameters.items[0]);
}

TEST(a_failed_allocation_is_reported_and_leaks_nothing)
{
    sweep_allocation_faults(build_train_and_copy);
}

static tl_tensor *run_child_then_fail(tl_module *self, tl_tensor *input, void *data)
{
    return tl_reshape(tl_forward(tl_submodule(self, "0"), input), TL_INTS(7));
}

TEST(a_failure_names_the_innermost_module_even_if_that_has_children)
{
    tl_module_parts parts = {run_child_then_fail, .children = TL_MODULES(tl_nn_linear(2, 2, true))};
    tl_module *model = tl_nn_sequential(TL_MODULES(tl_nn_relu(), tl_nn_custom(&parts)));
    for (int64_t width = 2; width <= 3; width++) {
        assert_null(tl_forward(model, tl_ones(TL_INTS(width), NULL)));
        assert_int_equal(tl_error_note_count(tl_last_error()), 1);
        assert_string_equal(tl_error_note(tl_last_error(), 0),
                            width == 2 ? "In the forward pass of module 1"
                                       : "In the forward pass of module 1.0");
    }
}

TEST(clipping_scales_the_gradients_that_there_are)
{
    tl_tensor *a = tl_requires_grad_(VALUES(3, 4), true),
              *unused = tl_requires_grad_(VALUES(1), true);
    assert_int_equal(tl_backward(tl_sum(tl_square(a))), TL_OK);
    assert_close(tl_view(tl_clip_grad_norm_(TL_TENSORS(unused, a), 1, 2), TL_INTS(1)), VALUES(10),
                 1e-12);
    assert_close(tl_grad(a), VALUES(0.6, 0.8), 1e-6);
}

static tl_status clip_a_gradient(void)
{
    tl_tensor *x = tl_requires_grad_(VALUES(3, 4), true);
    bool failed = tl_backward(tl_sum(tl_square(x))) || !tl_clip_grad_norm_(TL_TENSORS(x), 1, 2);
    return failed ? tl_last_status() : TL_OK;
}

TEST(clipping_survives_a_failure_of_any_allocation)
{
    sweep_allocation_faults(clip_a_gradient);
}
