/* What the ONNX loader refuses, and in which words. */
#include "support/harness.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <tallow/io.h>
#include <unistd.h>

#include "support/onnx_writer.h"

static tl_module *load_file(fields file)
{
    return tl_load_onnx(write_scratch_file("model.onnx", file.bytes, file.length));
}

static fields from_x_to_y(int opset, fields body)
{
    return model_fields(opset, FIELDS(input("x", TL_INTS(2)), body, output("y")));
}

static bool is_refused(fields body)
{
    return !load_file(from_x_to_y(17, body));
}

TEST(what_is_not_supported_is_named_with_its_node)
{
    fields named = text_field(3, "/head/\33[2J");
    assert_fails(is_refused(message_field(1, FIELDS(node_fields("Loop x > y"), named))),
                 TL_ERR_UNSUPPORTED, "node '/head/\\x1b[2J' (Loop) has an operator that is not");
    assert_fails(
        is_refused(message_field(1, FIELDS(node_fields("Relu x > y"), text_field(7, "my")))),
        TL_ERR_UNSUPPORTED, "(Relu) is of the domain 'my'");
    assert_fails(!load_file(from_x_to_y(99, node("Relu x > y"))), TL_ERR_UNSUPPORTED,
                 "the node of 'y' (Relu) is of opset 99");
    assert_fails(!load_file(from_x_to_y(10, node("Clip x > y"))), TL_ERR_UNSUPPORTED,
                 "(Clip) is of opset 10, but is supported from opset 11");
    static const char *const cases[][2] = {
        {"Relu x > y slope=0.5", "(Relu) has the attribute 'slope'"},
        {"Pad x x > y mode=mirror", "(Pad) has mode=mirror, but only constant|reflect|edge|wrap"},
        {"Cast x > y to=8", "(Cast) has to=8"},
        {"Relu x x > y", "(Relu) has an input 1"},
        {"Relu x > y z", "(Relu) has an output 1"},
        {"Conv x x > y strides=0,", "(Conv) has a size, stride"},
        {"Conv x x > y auto_pad=VALID pads=1,1", "(Conv) has both pads and auto_pad"},
        {"ReduceMax x x > y axes=0,", "(ReduceMax) has one setting both as an attribute and as"},
        {"MaxPool x > y kernel_shape=1,1,1,1", "(MaxPool) has more than three"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        assert_fails(is_refused(node(cases[i][0])), TL_ERR_UNSUPPORTED, cases[i][1]);
}

TEST(what_the_operands_rule_out_is_refused_at_load_time)
{
    fields wide = FIELDS(node("Cast x > a to=13"), node("Split a > b c"), node("Add c b > d"));
    assert_made(load_file(from_x_to_y(17, FIELDS(wide, node("Equal d d > y")))));
    assert_fails(is_refused(FIELDS(wide, node("Less d d > y"))), TL_ERR_UNSUPPORTED,
                 "(Less) takes uint64");
    assert_fails(is_refused(FIELDS(wide, node("Resize d _ x > y mode=linear"))), TL_ERR_UNSUPPORTED,
                 "(Resize) interpolates integers");
    fields volume = FIELDS(node("Constant > s value_ints=1,1,1"), node("Col2Im x s s > y"));
    assert_fails(!load_file(from_x_to_y(18, volume)), TL_ERR_UNSUPPORTED,
                 "(Col2Im) does not have two");
}

TEST(an_attribute_that_contradicts_the_weights_is_not_ignored)
{
    static const char *const cases[][2] = {
        {"Conv w w > y kernel_shape=2,", "kernel_shape has 2, but the weight has 1"},
        {"RNN w w w > y hidden_size=2", "hidden_size is not the weights'"},
        {"RNN w pair w > y", "for 1 directions"},
    };
    fields weights = FIELDS(initializer("w", tl_ones(TL_INTS(1, 1, 1), NULL)),
                            initializer("pair", tl_ones(TL_INTS(2, 1, 1), NULL)));
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        tl_module *model = load_file(from_x_to_y(17, FIELDS(weights, node(cases[i][0]))));
        assert_fails(!tl_forward(model, tl_ones(TL_INTS(2), NULL)), TL_ERR_SHAPE, cases[i][1]);
    }
}

TEST(a_graph_that_makes_no_sense_is_refused)
{
    static const char *const cases[][2] = {
        {"Relu y > y", "uses 'y', before it is computed: the graph has a cycle"},
        {"Relu z > y", "(Relu) uses 'z', which nothing defines"},
        {"Relu x > z", "the graph uses 'y', which nothing defines"},
        {"Relu x > x", "defines 'x' twice"},
        {"Add x > y", "(Add) lacks its input 1"},
        {"Concat x _ x > y axis=0", "(Concat) lacks its input 1"},
        {"Concat x > y", "lacks the attribute 'axis'"},
        {"Concat x > y axis=0 axis=0", "has the attribute 'axis' twice"},
        {"Concat x > y axis=0.5", "wrong type for 'axis'"},
        {"Constant > y", "has 0 values"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        assert_fails(is_refused(node(cases[i][0])), TL_ERR_FORMAT, cases[i][1]);
    assert_fails(is_refused(FIELDS(node("Add x z > y"), node("Relu y > z"))), TL_ERR_FORMAT,
                 "cycle");
}

TEST(every_truncation_is_refused)
{
    fields file = from_x_to_y(17, FIELDS(initializer("w", VALUES(1, 2)), node("Add x w > y")));
    assert_made(load_file(file));
    while (file.length--)
        assert_fails(!load_file(file), TL_ERR_FORMAT, "model.onnx' is not a valid ONNX file");
    assert_fails(!load_file((fields){(uint8_t *)"<html>", 6}), TL_ERR_FORMAT, "an HTML");
    assert_fails(!tl_load_onnx(scratch_path("missing")), TL_ERR_IO, "cannot open");
}

TEST(sizes_that_lie_are_refused_before_anything_is_allocated)
{
    fields four_bytes = text_field(9, "1234");
    assert_fails(is_refused(initializer_with("y", TL_INTS(1 << 20, 1 << 20), four_bytes)),
                 TL_ERR_FORMAT,
                 "'y' has 4 bytes of data, but its shape and dtype need 4398046511104");
    assert_fails(is_refused(initializer_with("y", TL_INTS(2), text_field(4, "1234"))),
                 TL_ERR_FORMAT, "has 4 bytes of data");
    assert_fails(is_refused(initializer_with("y", TL_INTS(-1, -1), four_bytes)), TL_ERR_FORMAT,
                 "has a size of -1");
    assert_fails(is_refused(initializer_with("y", TL_INTS(1LL << 32, 1LL << 32), four_bytes)),
                 TL_ERR_FORMAT, "too large for a tensor");
    assert_fails(is_refused(number_field(5, 1)), TL_ERR_FORMAT, "a number stands in place");
}

static fields nested(int depth)
{
    fields graph = FIELDS(node("Relu x > y"), output("y"));
    for (int i = 0; i < depth; i++)
        graph = FIELDS(branch("x", "y", graph, output("x")), output("y"));
    return model_fields(17, FIELDS(input("x", TL_INTS(1)), graph));
}

static fields doubled(fields part, int times)
{
    while (times--)
        part = FIELDS(part, part);
    return part;
}

TEST(the_stated_limits_hold)
{
    assert_made(load_file(nested(16)));
    assert_fails(!load_file(nested(17)), TL_ERR_UNSUPPORTED, "is nested more than 16 deep");

    char name[1026] = {0};
    assert_fails(is_refused(output(memset(name, 'a', sizeof name - 1))), TL_ERR_UNSUPPORTED,
                 "a string of 1025 bytes");
    assert_fails(is_refused(doubled(text_field(1, ""), 21)), TL_ERR_UNSUPPORTED,
                 "limit of 256 MiB");

    const char *path = write_scratch_file("large.onnx", "", 0);
    assert_int_equal(truncate(path, 1LL << 31), 0);
    assert_fails(!tl_load_onnx(path), TL_ERR_FORMAT, "2 GiB or more");
}

static fields note(const char *key, const char *value)
{
    return message_field(13, FIELDS(text_field(1, key), text_field(2, value)));
}

static fields external(const char *name, const char *location, fields more)
{
    return initializer_with(name, TL_INTS(2),
                            FIELDS(number_field(14, 1), note("location", location), more));
}

static tl_module *load_beneath(const char *location, fields more)
{
    fields file = model_fields(17, FIELDS(external("y", location, more), output("y")));
    return tl_load_onnx(write_scratch_file("folder/model.onnx", file.bytes, file.length));
}

TEST(external_data_must_be_in_the_models_folder)
{
    const float data[] = {1, 2, 3};
    const fields none = {0};
    assert_int_equal(mkdir(scratch_path("folder"), 0700), 0);
    assert_int_equal(mkdir(scratch_path("folder/inner"), 0700), 0);
    const char *outside = write_scratch_file("outside", data, sizeof data);
    write_scratch_file("folder/inner/data", data, sizeof data);
    assert_int_equal(symlink(outside, scratch_path("folder/link")), 0);
    assert_int_equal(symlink("..", scratch_path("folder/up")), 0);
    assert_int_equal(
        link(write_scratch_file("other", data, sizeof data), scratch_path("folder/hard")), 0);
    assert_int_equal(mkfifo(scratch_path("folder/pipe"), 0600), 0);

    tl_module *model =
        load_beneath("./inner//data", FIELDS(note("offset", "4"), note("length", "8")));
    assert_close(tl_module_tensor(model, "y"), VALUES(2, 3), 0);

    const char *const cases[][2] = {
        {outside, "is outside the model's folder"},
        {"../outside", "is outside the model's folder"},
        {"inner/../../outside", "is outside the model's folder"},
        {"link", "is behind a symbolic link"},
        {"up/outside", "is behind a symbolic link"},
        {"hard", "has other hard links"},
        {"pipe", "is not a regular file"},
        {"inner", "is not a regular file"},
        {"", "is not a regular file"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        assert_fails(!load_beneath(cases[i][0], none), TL_ERR_FORMAT, cases[i][1]);
    assert_fails(!load_beneath("missing", none), TL_ERR_IO, "folder/missing': No such file");
    assert_fails(!load_beneath("inner/data", note("offset", "8")), TL_ERR_FORMAT, "which has 12");
    assert_fails(!load_beneath("inner/data", note("offset", "-4")), TL_ERR_FORMAT, "has '-4' for");
    assert_fails(!load_beneath("inner/data", note("length", "12")), TL_ERR_FORMAT, "need 8");
    assert_fails(
        is_refused(FIELDS(external("w", "outside", none), external("y", "./outside", none))),
        TL_ERR_FORMAT, "overlaps other tensors");
}
