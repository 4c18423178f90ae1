/* A loaded ONNX model is an ordinary module. tests/ecosystem checks its operators one by one. */
#include "support/harness.h"

#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <tallow/io.h>
#include <tallow/profiler.h>

#include "support/onnx_writer.h"

static const char *saved(fields graph)
{
    fields file = model_fields(17, graph);
    return write_scratch_file("model.onnx", file.bytes, file.length);
}

static tl_module *load(fields graph)
{
    tl_module *model = tl_load_onnx(saved(graph));
    assert_made(model);
    return model;
}

#define RANDOM(...) tl_randn(TL_INTS(__VA_ARGS__), tl_default_generator(), NULL)
#define INTEGERS(...) tl_cast(VALUES(__VA_ARGS__), TL_I64)
#define ANY_IMAGE TL_INTS(-1, -1, -1, -1)

static tl_tensor *scalar(double value)
{
    return tl_scalar_tensor(tl_number(value), NULL);
}

static fields classifier(void)
{
    return FIELDS(
        input("x", TL_INTS(-1, 3, -1, -1)), initializer("stem.0.weight", RANDOM(8, 3, 3, 3)),
        initializer("stem.1.weight", RANDOM(8)), initializer("stem.1.bias", RANDOM(8)),
        initializer("stem.1.running_mean", RANDOM(8)),
        initializer("stem.1.running_var", tl_exp(RANDOM(8))), initializer("half", scalar(0.5)),
        initializer("rows", INTEGERS(0, -1)), initializer("scales", VALUES(1, 1, 2, 2)),
        initializer("unused", RANDOM(2)), initializer("fc.weight", RANDOM(4, 8)),
        initializer("fc.bias", RANDOM(4)), node("Conv x stem.0.weight > a pads=1,1,1,1"),
        node("BatchNormalization a stem.1.weight stem.1.bias stem.1.running_mean "
             "stem.1.running_var > b"),
        node("Relu b > c"), node("Resize c _ scales > d"), node("Mul d half > e"),
        node("GlobalAveragePool e > f"), node("Reshape f rows > g"),
        node("Gemm g fc.weight fc.bias > y transB=1"), output("y"));
}

static tl_tensor *classify(tl_module *model, tl_tensor *x, bool training)
{
    tl_named_tensors state = tl_state_dict(model), norm = tl_named_select(state, "stem.1.");
    x = tl_conv2d(x, tl_named_find(state, "stem.0.weight"), TL_NONE,
                  &(tl_conv_options){.padding = TL_INTS(1)});
    x = tl_batch_norm(x, training ? TL_NONE : tl_named_find(norm, "running_mean"),
                      training ? TL_NONE : tl_named_find(norm, "running_var"),
                      tl_named_find(norm, "weight"), tl_named_find(norm, "bias"), training, 0.1,
                      1e-5);
    x = tl_mean_over(tl_mul(tl_relu(x), tl_number(0.5)), TL_INTS(2, 3), false, TL_DTYPE_AUTO);
    return tl_linear(x, tl_named_find(state, "fc.weight"), tl_named_find(state, "fc.bias"));
}

static const char *names_of(tl_named_tensors tensors)
{
    char *text = tl_scope_allocate(1000, 1), *end = text;
    for (int i = 0; i < tensors.count; i++)
        end = stpcpy(stpcpy(end, i ? " " : ""), tensors.items[i].name);
    return text;
}

TEST(weights_are_parameters_and_statistics_are_buffers)
{
    tl_module *model = load(classifier());
    assert_string_equal(names_of(tl_named_parameters(model)),
                        "stem.0.weight stem.1.weight stem.1.bias fc.weight fc.bias");
    assert_string_equal(names_of(tl_named_buffers(model)),
                        "stem.1.running_mean stem.1.running_var");
    assert_false(tl_is_training(model));
    assert_fails(!tl_forward(tl_submodule(model, "fc"), RANDOM(1, 8)), TL_ERR_UNSUPPORTED,
                 "only holds weights");
}

TEST(it_runs_at_any_size_and_gives_gradients)
{
    tl_module *model = load(classifier());
    for (int size = 4; size < 7; size++) {
        tl_tensor *x = RANDOM(size - 3, 3, size, 5), *y = tl_forward(model, x);
        tl_tensor *expected = classify(model, x, false);
        assert_close(y, expected, 1e-5);
        tl_tensors weights = tl_parameters(model);
        tl_tensors ours = tl_gradients(TL_TENSORS(tl_sum(tl_square(y))), weights, NULL);
        tl_tensors theirs = tl_gradients(TL_TENSORS(tl_sum(tl_square(expected))), weights, NULL);
        for (int i = 0; i < weights.count; i++)
            assert_close(ours.items[i], theirs.items[i], 1e-4);
    }
}

TEST(batch_norm_follows_the_mode_of_its_module)
{
    tl_module *model = load(classifier());
    tl_tensor *x = RANDOM(2, 3, 4, 4), *mean = tl_module_tensor(model, "stem.1.running_mean");
    tl_tensor *before = tl_clone(mean, TL_PRESERVE_FORMAT);
    assert_ok(tl_set_training(model, true));
    assert_close(tl_forward(model, x), classify(model, x, true), 1e-5);
    assert_true(tl_item(tl_dist(mean, before, 2)) > 0);
    assert_ok(tl_set_training(tl_submodule(model, "stem.1"), false));
    assert_close(tl_forward(model, x), classify(model, x, false), 1e-5);
}

TEST(a_model_that_was_exported_in_training_starts_so)
{
    tl_module *model = load(FIELDS(
        input("x", TL_INTS(-1, 2)), initializer("ones", VALUES(1, 1)),
        initializer("zeros", VALUES(0, 0)),
        node("BatchNormalization x ones zeros zeros ones > y m v training_mode=1"), output("y")));
    assert_true(tl_is_training(model));
    /* The exporter merged equal tensors, but training must not write to the weights. */
    assert_int_equal(tl_named_buffers(model).count, 2);
    tl_tensor *x = tl_add(RANDOM(9, 2), tl_number(5));
    assert_true(fabs(tl_item(tl_mean(tl_forward(model, x)))) < 1e-4);
    assert_close(tl_named_parameters(model).items[0].tensor, VALUES(1, 1), 0);
    assert_ok(tl_set_training(model, false));
    assert_true(tl_item(tl_mean(tl_forward(model, x))) > 2);
}

TEST(outputs_without_names_do_not_make_a_batch_norm_train)
{
    assert_false(
        tl_is_training(load(FIELDS(input("x", TL_INTS(-1, 1)), initializer("w", VALUES(1)),
                                   node("BatchNormalization x w w w w > y _ _"), output("y")))));
}

TEST(it_can_be_converted_saved_and_restored)
{
    tl_module *model = load(classifier()), *other = load(classifier());
    assert_ok(tl_save_safetensors(scratch_path("state"), tl_state_dict(model), TL_NO_METADATA));
    assert_ok(tl_load_state_dict(other, tl_load_safetensors(scratch_path("state"), NULL)));
    assert_made(tl_module_to(other, &(tl_tensor_options){TL_F64}));
    tl_tensor *x = RANDOM(2, 3, 4, 4), *y = tl_forward(other, tl_cast(x, TL_F64));
    assert_int_equal(tl_dtype_of(y), TL_F64);
    assert_close(y, tl_forward(model, x), 1e-5);
    assert_fails(!tl_forward(other, x), TL_ERR_DTYPE,
                 "'x' is float32, but the model needs float64");
}

TEST(it_learns_other_classes_and_is_restored_in_both_modes)
{
    tl_module *models[] = {load(classifier()), load(classifier())};
    for (int i = 0; i < 2; i++) {
        assert_ok(
            tl_set_data(tl_module_tensor(models[i], "fc.weight"), tl_zeros(TL_INTS(2, 8), NULL)));
        assert_ok(tl_set_data(tl_module_tensor(models[i], "fc.bias"), tl_zeros(TL_INTS(2), NULL)));
    }
    tl_tensor *labels = INTEGERS(0, 1, 1, 0);
    tl_tensor *x =
        tl_add(RANDOM(4, 3, 4, 4), tl_view(tl_mul(labels, tl_integer(3)), TL_INTS(4, 1, 1, 1)));
    tl_optimizer *optimizer = tl_adam(tl_parameters(models[0]), 0.1, NULL);
    assert_ok(tl_set_training(models[0], true));
    tl_tensor *loss = NULL;
    for (int step = 0; step < 30; step++) {
        assert_ok(tl_optimizer_zero_grad(optimizer));
        assert_ok(
            tl_backward(loss = tl_cross_entropy(tl_forward(models[0], x), labels, TL_NONE, NULL)));
        assert_ok(tl_optimizer_step(optimizer));
    }
    assert_true(tl_item(loss) < 0.1);

    assert_ok(tl_save_safetensors(scratch_path("state"), tl_state_dict(models[0]), TL_NO_METADATA));
    tl_set_grad_enabled(false);
    assert_made(tl_forward(models[1], x)); /* which packs the old weights */
    assert_ok(tl_load_state_dict(models[1], tl_load_safetensors(scratch_path("state"), NULL)));
    for (int training = 0; training < 2; training++) {
        assert_ok(tl_set_training(models[1], training));
        assert_close(tl_forward(models[1], x), classify(models[0], x, training), 1e-4);
    }
    tl_set_grad_enabled(true);
}

typedef struct {
    tl_module *model;
    tl_tensor *x, *y;
} prediction;

static void *predict(void *context)
{
    prediction *p = context;
    tl_set_grad_enabled(false);
    for (int i = 0; i < 20; i++) {
        tl_scope scope = tl_scope_open();
        tl_release(p->y);
        p->y = tl_retain(tl_forward(p->model, p->x));
        tl_scope_close(scope);
    }
    return NULL;
}

TEST(threads_can_share_it)
{
    tl_module *model = load(classifier());
    prediction each[] = {{model, RANDOM(1, 3, 9, 9)}, {model, RANDOM(2, 3, 6, 5)}};
    pthread_t threads[2];
    for (int i = 0; i < 2; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, predict, &each[i]), 0);
    for (int i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
    for (int i = 0; i < 2; i++) {
        assert_close(each[i].y, classify(model, each[i].x, false), 1e-5);
        tl_release(each[i].y);
    }
}

TEST(writing_to_a_result_leaves_the_model_as_it_was)
{
    tl_module *model = load(FIELDS(input("x", TL_INTS(2, 1)), initializer("w", VALUES(1, 2)),
                                   node("Shape x > s"), node("Reshape w s > y"), output("y")));
    tl_set_grad_enabled(false);
    assert_made(tl_fill_(tl_forward(model, RANDOM(2, 1)), tl_number(0)));
    tl_set_grad_enabled(true);
    assert_close(tl_module_tensor(model, "w"), VALUES(1, 2), 0);
}

static int64_t last_integer(fields graph)
{
    int64_t values[2] = {0};
    tl_named_tensors y = tl_forward_onnx(load(FIELDS(graph, output("y"))), TL_NO_NAMED_TENSORS);
    assert_ok(tl_read(tl_named_find(y, "y"), TL_I64, values, 2));
    return values[tl_numel(y.items[0].tensor) - 1];
}

TEST(large_integers_keep_all_their_digits)
{
    const int64_t large = INT64_MAX - 1, odd = (1 << 24) + 1;
    assert_int_equal(
        last_integer(FIELDS(initializer("a", INTEGERS(3)), initializer("pads", INTEGERS(0, 1)),
                            initializer("v", tl_from_values(&large, TL_I64, TL_NO_INTS)),
                            node("Pad a pads v > y"))),
        large);
    assert_int_equal(last_integer(FIELDS(initializer("a", INTEGERS(3)),
                                         initializer("b", VALUES(20)), node("Pow a b > y"))),
                     3486784401);
    assert_int_equal(
        last_integer(FIELDS(initializer("a", tl_from_values(&odd, TL_I64, TL_INTS(1, 1))),
                            node("Gemm a a a > y beta=2.0"))),
        odd * odd + 2 * odd);
}

TEST(constants_follow_the_weights_to_another_dtype)
{
    tl_module *model =
        load(FIELDS(input("x", TL_INTS(2)), initializer("w", VALUES(1, 2)),
                    initializer("/Constant_output_0", VALUES(3, 4)), node("Mul x w > a"),
                    node("MatMul a /Constant_output_0 > y"), output("y")));
    assert_string_equal(names_of(tl_state_dict(model)), "w");
    assert_made(tl_module_to(model, &(tl_tensor_options){TL_F64}));
    assert_true(tl_item(tl_forward(model, VALUES(1, 1))) == 11);
}

TEST(what_a_simplifier_computed_is_not_trained)
{
    tl_module *model = load(FIELDS(input("x", TL_INTS(2)), initializer("gamma", VALUES(1, 2)),
                                   initializer("/a.0/Sqrt_output_0", VALUES(3)),
                                   node("Sum x gamma /a.0/Sqrt_output_0 > y"), output("y")));
    assert_string_equal(names_of(tl_state_dict(model)), "gamma");
}

TEST(weights_that_an_exporter_merged_are_separate_again)
{
    tl_module *model = load(FIELDS(input("x", TL_INTS(2)), initializer("a.bias", VALUES(0, 0)),
                                   node("Identity a.bias > b.bias"), node("Add x a.bias > h"),
                                   node("Add h b.bias > y"), output("y")));
    assert_string_equal(names_of(tl_named_parameters(model)), "a.bias b.bias");
}

TEST(a_labelled_weight_is_not_split_at_an_identity)
{
    fields label = FIELDS(text_field(1, "pkg.torch.export.graph_signature.InputSpec.kind"),
                          text_field(2, "PARAMETER"));
    tl_module *model =
        load(FIELDS(input("x", TL_INTS(2)), initializer("w", VALUES(1, 2)),
                    message_field(13, FIELDS(text_field(1, "w"), message_field(4, label))),
                    node("Identity w > same"), node("Sum x w same > y"), output("y")));
    assert_string_equal(names_of(tl_named_parameters(model)), "w");
}

TEST(names_that_are_no_paths_still_make_parameters)
{
    tl_module *model = load(FIELDS(initializer("a", VALUES(1)), initializer("a.b", VALUES(2)),
                                   initializer("a-", VALUES(3)), initializer(".c..d", VALUES(4)),
                                   node("Sum a a.b a- .c..d > y"), output("y")));
    assert_string_equal(names_of(tl_named_parameters(model)), "a#0 a- _c__d a.b");
    assert_true(tl_item(tl_forward_onnx(model, TL_NO_NAMED_TENSORS).items[0].tensor) == 10);
}

TEST(several_inputs_and_outputs_go_by_name_or_position)
{
    tl_module *model =
        load(FIELDS(input("a", TL_INTS(-1)), input("b", TL_INTS(3)), node("Sub a b > difference"),
                    node("Identity a > same"), output("difference"), output("same")));
    tl_tensor *a = RANDOM(3), *b = RANDOM(3);
    tl_named_tensors outputs = tl_forward_onnx(model, TL_NAMED_TENSORS({"b", b}, {"a", a}));
    assert_string_equal(names_of(outputs), "difference same");
    assert_close(outputs.items[0].tensor, tl_sub(a, b), 0);
    assert_close(outputs.items[1].tensor, a, 0);
    outputs = tl_forward_onnx(model, TL_NAMED_TENSORS({NULL, b}, {NULL, a}));
    assert_close(outputs.items[0].tensor, tl_sub(b, a), 0);

#define FAILS_ON(...) !tl_forward_onnx(model, TL_NAMED_TENSORS(__VA_ARGS__)).items
    assert_fails(!tl_forward(model, a), TL_ERR_VALUE, "needs tl_forward_onnx()");
    assert_fails(FAILS_ON({"a", a}), TL_ERR_VALUE, "got 1 inputs, but the model has 2: 'a', 'b'");
    assert_fails(FAILS_ON({"a", a}, {"c", b}), TL_ERR_VALUE, "got the input 'c'");
    assert_fails(FAILS_ON({"a", a}, {"a", b}), TL_ERR_VALUE, "'a' is given twice");
    assert_fails(FAILS_ON({"a", a}, {"b", TL_NONE}), TL_ERR_VALUE, "'b' is TL_NONE");
    assert_fails(FAILS_ON({"a", a}, {"b", RANDOM(2)}), TL_ERR_SHAPE,
                 "'b' is [2], but the model was exported for [3]");
    assert_fails(FAILS_ON({"a", RANDOM(2)}, {"b", b}), TL_ERR_SHAPE,
                 "node of 'difference' (Sub): ");
    model = tl_nn_relu();
    assert_fails(FAILS_ON({"a", a}), TL_ERR_TYPE, "tl_load_onnx()");
}

TEST(only_one_branch_runs)
{
    fields inner = branch("is_large", "z", FIELDS(node("Neg x > t"), output("t")), output("x"));
    tl_module *model =
        load(FIELDS(input("x", TL_INTS(-1)), initializer("one", scalar(1)),
                    initializer("pair", INTEGERS(2)), node("ReduceMax x > top keepdims=0"),
                    node("Less top one > is_small"), node("Greater top one > is_large"),
                    branch("is_small", "y", FIELDS(node("Reshape x pair > t"), output("t")),
                           FIELDS(inner, output("z"))),
                    output("y")));
    assert_close(tl_forward(model, tl_cast(VALUES(0, -1), TL_F32)), VALUES(0, -1), 0);
    assert_close(tl_forward(model, tl_cast(VALUES(1, 0, 0), TL_F32)), VALUES(1, 0, 0), 0);
    assert_close(tl_forward(model, tl_cast(VALUES(2, 0, 1), TL_F32)), VALUES(-2, 0, -1), 0);
}

TEST(stored_recurrent_weights_act_as_those_that_are_inputs)
{
    tl_tensor *x = RANDOM(3, 2, 5), *w = RANDOM(2, 8, 5), *r = RANDOM(2, 8, 2), *b = RANDOM(2, 16);
    fields layer = FIELDS(input("x", tl_shape(x)), node("LSTM x w r b > y direction=bidirectional"),
                          output("y"));
    tl_module *stored =
        load(FIELDS(layer, initializer("w", w), initializer("r", r), initializer("b", b)));
    tl_module *given = load(
        FIELDS(layer, input("w", tl_shape(w)), input("r", tl_shape(r)), input("b", tl_shape(b))));
    tl_named_tensors expected =
        tl_forward_onnx(given, TL_NAMED_TENSORS({"x", x}, {"w", w}, {"r", r}, {"b", b}));
    assert_close(tl_forward(stored, x), tl_named_find(expected, "y"), 1e-6);
}

/* An LSTM's matrix `name`, as PyTorch's exporters reorder it into the value `name`_onnx. */
static fields reordered(char name, int columns, const char *order)
{
    char text[100];
    fields graph = initializer((char[]){name, 0}, RANDOM(8, columns));
    for (int i = 0; i < 4; i++) {
        snprintf(text, sizeof text, "Slice %c at%d at%d at0 > %c%d", name, i, i + 1, name, i);
        graph = FIELDS(graph, node(text));
    }
    snprintf(text, sizeof text, "Concat %c%c %c%c %c%c %c%c > %c_all axis=0", name, order[0], name,
             order[1], name, order[2], name, order[3], name);
    graph = FIELDS(graph, node(text));
    snprintf(text, sizeof text, "Unsqueeze %c_all at0 > %c_onnx", name, name);
    return FIELDS(graph, node(text));
}

TEST(recurrent_weights_that_the_graph_reorders_are_used_as_they_are)
{
    tl_tensor *x = RANDOM(3, 2, 5);
    const char *orders[] = {"0312", "0132"};
    for (int i = 0; i < 2; i++) {
        fields weights = FIELDS(input("x", tl_shape(x)), initializer("at0", INTEGERS(0)),
                                initializer("at1", INTEGERS(2)), initializer("at2", INTEGERS(4)),
                                initializer("at3", INTEGERS(6)), initializer("at4", INTEGERS(8)),
                                reordered('a', 5, "0312"), reordered('b', 5, orders[i]),
                                reordered('c', 2, "0312"), reordered('d', 2, "0312"),
                                node("Concat a_onnx b_onnx > w axis=0"),
                                node("Concat c_onnx d_onnx > r axis=0"), output("y"));
        tl_module *direct = load(FIELDS(weights, node("LSTM x w r > y direction=bidirectional")));
        tl_module *hidden = load(FIELDS(weights, node("Mean w > u"), node("Mean r > v"),
                                        node("LSTM x u v > y direction=bidirectional")));
        assert_ok(tl_profiler_start());
        tl_tensor *y = tl_forward(direct, x), *expected;
        tl_profiler_stop();
        assert_int_equal(strstr(tl_profiler_table("operator", -1), "cat") != NULL, i);
        tl_profiler_clear();
        assert_close(y, expected = tl_forward(hidden, x), 1e-6);
        tl_tensors ours = tl_gradients(TL_TENSORS(tl_sum(y)), tl_parameters(direct), NULL);
        tl_tensors theirs = tl_gradients(TL_TENSORS(tl_sum(expected)), tl_parameters(hidden), NULL);
        assert_int_equal(ours.count, 4);
        for (int k = 0; k < ours.count; k++)
            assert_close(ours.items[k], theirs.items[k], 1e-5);
    }
}

/* Runs the nodes on the result "c" of a convolution, and requires a kernel of that name. */
static tl_tensor *run_fused(fields nodes, const char *kernel, tl_tensor **c)
{
    tl_tensor *x = RANDOM(1, 16, 16, 16), *w = RANDOM(16, 16, 1, 1);
    tl_module *model =
        load(FIELDS(input("x", ANY_IMAGE), initializer("w", w), initializer("zero", scalar(0)),
                    initializer("half", scalar(0.5)), initializer("one", scalar(1)),
                    initializer("two", scalar(2)), initializer("root", scalar(M_SQRT2)),
                    node("Conv x w > c"), nodes, output("y")));
    tl_set_grad_enabled(false);
    assert_ok(tl_profiler_start());
    tl_tensor *y = tl_forward(model, x);
    tl_profiler_stop();
    tl_set_grad_enabled(true);
    const char *table = tl_profiler_table("operator", -1);
    tl_profiler_clear();
    if (!strstr(table, kernel))
        fail_msg("%s is not in\n%s", kernel, table);
    assert_true(tl_is_contiguous(y, TL_CONTIGUOUS_FORMAT));
    *c = tl_conv2d(x, w, TL_NONE, NULL);
    return y;
}

TEST(spelled_out_activations_run_in_the_epilogue)
{
    tl_tensor *c, *y;
    y = run_fused(FIELDS(node("Sigmoid c > s"), node("Mul s c > y")), "conv2d+silu", &c);
    assert_close(y, tl_silu(c), 1e-5);
    y = run_fused(FIELDS(node("HardSigmoid c > s alpha=0.16666667"), node("Mul c s > y")),
                  "conv2d+hardswish", &c);
    assert_close(y, tl_hardswish(c), 1e-5);
    y = run_fused(node("Clip c zero two > y"), "conv2d+hardtanh", &c);
    assert_close(y, tl_hardtanh(c, 0, 2), 1e-5);
    y = run_fused(FIELDS(node("Add x c > s"), node("Relu s > y")), "conv2d+add+relu", &c);

    fields erf = FIELDS(node("Div c root > d"), node("Erf d > e"), node("Add e one > f"));
    const char *orders[][2] = {{"Mul c f > p", "Mul p half > y"},
                               {"Mul half f > p", "Mul c p > y"},
                               {"Mul c half > p", "Mul p f > y"}};
    for (int i = 0; i < 3; i++) {
        y = run_fused(FIELDS(erf, node(orders[i][0]), node(orders[i][1])), "conv2d+gelu", &c);
        assert_close(y, tl_gelu(c, "none"), 1e-5);
    }
    y = run_fused(FIELDS(erf, node("Mul c f > p"), node("Mul p two > y")), "erf", &c);
    assert_close(y, tl_mul(tl_gelu(c, "none"), tl_number(4)), 1e-5);
}

TEST(spelled_out_norms_run_as_one_operator)
{
    tl_tensor *c, *scale = RANDOM(16), *bias = RANDOM(16);
    tl_tensor *y = run_fused(FIELDS(initializer("scale", scale), initializer("bias", bias),
                                    node("ReduceMean c > m axes=-1,"), node("Sub c m > d"),
                                    node("Pow d two > s"), node("ReduceMean s > v axes=-1,"),
                                    node("Add v half > e"), node("Sqrt e > r"), node("Div d r > n"),
                                    node("Mul n scale > p"), node("Add p bias > y")),
                             "layer_norm", &c);
    assert_close(y, tl_layer_norm(c, TL_INTS(16), scale, bias, 0.5), 1e-5);

    /* The scale is one of channels, or else of columns, which the kernel cannot apply. */
    for (int by_channel = 0; by_channel < 2; by_channel++) {
        tl_tensor *factors = by_channel ? tl_view(scale, TL_INTS(16, 1, 1)) : scale;
        y = run_fused(
            FIELDS(initializer("groups", INTEGERS(0, 2, -1)), initializer("scale", factors),
                   initializer("ones", VALUES(1, 1)), initializer("zeros", VALUES(0, 0)),
                   node("Reshape c groups > g"), node("InstanceNormalization g ones zeros > n"),
                   node("Shape c > shape"), node("Reshape n shape > r"), node("Mul r scale > y")),
            "group_norm", &c);
        assert_close(y, tl_mul(tl_group_norm(c, 2, TL_NONE, TL_NONE, 1e-5), factors), 1e-5);
    }
}

static const char *path;

static tl_status load_and_train(void)
{
    tl_module *model = tl_load_onnx(path);
    tl_tensor *x = model ? tl_reshape(tl_linspace(-1, 1, 32, NULL), TL_INTS(1, 2, 4, 4)) : NULL;
    tl_named_tensors outputs = tl_forward_onnx(model, TL_NAMED_TENSORS({"x", x}));
    return outputs.items && !tl_backward(tl_sum(outputs.items[0].tensor))
               ? sweep_result(outputs.items[0].tensor)
               : tl_last_status();
}

static void check_model(void (*check)(void), fields graph)
{
    path = saved(FIELDS(input("x", ANY_IMAGE), graph, output("y")));
    check();
}

/* Two models that take the longer ways through their operators. */
static void with_each_model(void (*check)(void))
{
    float data[] = {1, 2};
    write_scratch_file("data", data, sizeof data);
    fields external =
        FIELDS(number_field(14, 1),
               message_field(13, FIELDS(text_field(1, "location"), text_field(2, "data"))));
    check_model(
        check,
        FIELDS(initializer("a.weight", RANDOM(2, 2, 2, 2)),
               initializer_with("a.bias", TL_INTS(2), external),
               initializer("scales", VALUES(1, 1, 0.6, 1.5)), node("Identity a.bias > b.bias"),
               node("Conv x a.weight a.bias > c auto_pad=SAME_UPPER"), node("Sigmoid c > s"),
               node("Mul c s > d"), node("BatchNormalization d b.bias b.bias a.bias a.bias > e"),
               node("Constant > yes value_int=1"),
               branch("yes", "f", FIELDS(node("Resize e _ scales > t mode=cubic"), output("t")),
                      output("e")),
               node("AveragePool f > g kernel_shape=2,2 pads=0,1,1,0"),
               node("MaxPool g > y i kernel_shape=2,2 pads=0,1,1,0"), output("y"), output("i")));
    check_model(check, FIELDS(initializer("w", RANDOM(1, 3, 4)), initializer("r", RANDOM(1, 3, 1)),
                              initializer("own", RANDOM(1, 3, 1)),
                              initializer("first", INTEGERS(0)), initializer("last", INTEGERS(-1)),
                              initializer("pads", INTEGERS(1, 0, 0, 0, 0, 0)),
                              initializer("lengths", INTEGERS(1, 3, 2, 3)),
                              node("Squeeze x first > a"), node("Pad a pads > b mode=wrap"),
                              node("GRU b w r _ lengths > c linear_before_reset=1"),
                              node("GRU b w own _ lengths > d"), node("Concat c d > e axis=1"),
                              node("Split e > f g axis=1"), node("Slice f first last > h"),
                              node("Gather g last > i"), node("Add h i > j"),
                              node("ReduceL2 j > y axes=0,")));
}

static void sweep(void)
{
    sweep_allocation_faults(load_and_train);
    sweep_exhaustion(load_and_train);
}

TEST(a_want_of_memory_is_reported_and_leaks_nothing)
{
    with_each_model(sweep);
}

static void compare_devices(void)
{
    tl_tensor_options elsewhere = {.device = tl_device_named("sealed")};
    assert_made(elsewhere.device);
    tl_module *model = tl_load_onnx(path);
    tl_tensor *x = RANDOM(1, 2, 4, 4);
    tl_named_tensors here = tl_forward_onnx(model, TL_NAMED_TENSORS({"x", x}));
    tl_named_tensors there = tl_forward_onnx(tl_module_to(model, &elsewhere),
                                             TL_NAMED_TENSORS({"x", tl_to(x, &elsewhere)}));
    assert_made(there.items);
    assert_ptr_equal(tl_device_of(there.items[0].tensor), elsewhere.device);
    assert_close(there.items[0].tensor, here.items[0].tensor, 1e-5);
}

TEST(it_can_be_moved_to_another_device)
{
    with_each_model(compare_devices);
}
