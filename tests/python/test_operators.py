"""What each row of the operator table promises. All of it runs under the guard."""

import numpy as np
import pytest

import tallow
from arrays import LAYOUTS, TOLERANCES, array_of, assert_close, dtype_of, leaf_of, tensor_of
from declarations import SIGNATURES, aliases_of, full_name, in_place_forms, signatures_of
from operators import REFUSALS, ROWS
from operators.row import Holds, gradients, incoming

pytestmark = pytest.mark.usefixtures("guarded")

STEP = 1e-6
ARGUMENT_ERRORS = (RuntimeError, ValueError, IndexError, TypeError, NotImplementedError)


def over(rows):
    return pytest.mark.parametrize("row", rows, ids=lambda row: row.id)


def short_name(row):
    return row.name.rpartition(".")[2]


def is_differentiable(row):
    return "float64" in row.dtypes and any(data.is_differentiable for data in row.data)


def is_in_place_too(row):
    """Whether the row has such a form, and a result that fits its first argument."""
    if not in_place_forms(row) or not row.data:
        return False
    arrays = row.arrays(row.dtypes[0])
    return isinstance(row.expected, Holds) or row.reference(arrays)[0].shape == arrays[0].shape


def outcome(row, tensors, **how):
    """The results, then the gradients."""
    results = row.run(tallow, tensors, **how)
    return results + gradients(tallow, results, tensors)


def assert_all_close(actual, expected, what, **options):
    for i, (a, e) in enumerate(zip(actual, expected, strict=True)):
        assert_close(a, e, f"{what}: result or gradient {i}", scale=1, **options)


def assert_matches_reference(row, dtype):
    arrays, tensors = row.arrays(dtype), row.tensors(tallow, dtype)
    results = row.run(tallow, tensors)
    for data, tensor, array in zip(row.data, tensors, arrays, strict=True):
        if not data.is_written:
            assert_close(tensor, array, "an argument, afterwards", tolerance=0)
    if isinstance(row.expected, Holds):
        assert row.holds(results, arrays), dtype
        return
    for result, expected in zip(results, row.reference(arrays), strict=True):
        allowed = {"f": [dtype if "float" in dtype else "float32"], "b": ["bool"]}.get(
            expected.dtype.kind, ["int64", dtype]
        )
        assert dtype_of(result) in ([row.result_dtype] if row.result_dtype else allowed)
        tolerance = max(TOLERANCES.get(name, 0) for name in (dtype, dtype_of(result)))
        tolerance = tolerance if expected.dtype.kind == "f" else 0
        assert_close(result, expected, f"the {dtype} result", tolerance, scale=0.1)


def test_every_operator_has_a_row():
    covered = set()
    for row in ROWS:
        covered |= {s.function for s in signatures_of(row)}
        names = {full_name(name) for name in row.covered}
        covered |= {s.function for s in SIGNATURES if names & set(s.names)}
        for name, _ in in_place_forms(row) if is_in_place_too(row) else ():
            covered |= {s.function for s in signatures_of(row, name)}
    assert len(SIGNATURES) > 100
    assert sorted({s.function for s in SIGNATURES} - covered) == []


@over(ROWS)
def test_values_match_the_reference(row):
    for dtype in row.dtypes:
        assert_matches_reference(row, dtype)
    tensors = row.tensors(tallow, row.dtypes[0])
    for alias in aliases_of(row):
        assert_all_close(row.run(tallow, tensors, alias), row.run(tallow, tensors), alias)


@over(ROWS)
def test_every_instruction_set_agrees(row, settings):
    cpu = tallow.backends.cpu
    settings(cpu.get_isa, cpu.set_isa, "reference")
    for dtype in row.dtypes[:2]:
        cpu.set_isa("reference")
        expected = outcome(row, row.tensors(tallow, dtype))
        for isa in cpu.available_isas().split():
            cpu.set_isa(isa)
            assert_all_close(outcome(row, row.tensors(tallow, dtype)), expected, f"{isa}, {dtype}")


@over(ROWS)
def test_a_device_needs_no_help_from_the_host(row, sealed):
    dtype = row.dtypes[0]
    expected = outcome(row, row.tensors(tallow, dtype))
    actual = outcome(row, row.tensors(tallow, dtype, device=sealed))
    assert_all_close(actual, expected, "on the device")
    if row.data and not row.function:
        assert all(result.device == sealed for result in actual)


def shapes_of(tensors):
    return [(tensor.shape, tensor.dtype) for tensor in tensors]


@over(ROWS)
def test_the_meta_device_gives_the_shapes_or_says_that_values_are_needed(row):
    for dtype in {row.dtypes[0], row.dtypes[-1]}:
        expected = outcome(row, row.tensors(tallow, dtype))
        try:
            with tallow.device("meta"):
                actual = outcome(row, row.tensors(tallow, dtype, device="meta"))
        except NotImplementedError as error:  # tests/parity says which operators may do this
            assert "meta device" in str(error)
            continue
        if row.data and not row.function:
            assert all(result.is_meta for result in actual)
        assert shapes_of(actual) == shapes_of(expected)


@over([row for row in ROWS if len(row.data) > 1 and not row.function])
def test_no_values_are_made_up_from_one_meta_argument(row):
    dtype = row.dtypes[0]
    expected = row.run(tallow, row.tensors(tallow, dtype))
    for i in range(len(row.data)):
        tensors = row.tensors(tallow, dtype)
        tensors[i] = tensors[i].detach().to("meta")
        try:
            results = row.run(tallow, tensors)
        except RuntimeError as error:
            assert "meta" in str(error)
            continue
        for result, right in zip(results, expected, strict=True):
            if not result.is_meta:  # then only the argument's shape mattered
                assert_close(result, right, f"with argument {i} on the meta device")


def repeated(array):
    """The first slice along the first long axis, to be repeated there by a stride of zero."""
    axis = next((axis for axis, size in enumerate(array.shape) if size > 1), None)
    return array if axis is None else array.take([0], axis)


@over([row for row in ROWS if row.data])
def test_arguments_may_have_any_layout(row):
    count = len(row.data)
    for dtype in row.dtypes[:2]:
        expected = outcome(row, row.tensors(tallow, dtype))
        for layout in LAYOUTS[1:]:
            alone = [["row_major"] * i + [layout] + ["row_major"] * count for i in range(count)]
            for layouts in [[layout] * count, *(alone if count > 1 else [])]:
                tensors = row.tensors(tallow, dtype, layouts=layouts)
                assert_all_close(outcome(row, tensors), expected, f"{dtype}, {layouts[:count]}")

    dtype = row.dtypes[:2][-1]
    for i in (i for i, data in enumerate(row.data) if not data.is_written):
        arrays = row.arrays(dtype)
        shape, part = arrays[i].shape, repeated(arrays[i])
        arrays[i] = np.broadcast_to(part, shape)
        tensors = row.tensors(tallow, dtype, arrays)
        expanded = tensor_of(tallow, part).expand(shape)
        tensors[i] = expanded.requires_grad_(tensors[i].requires_grad)
        expected = outcome(row, row.tensors(tallow, dtype, arrays))
        assert_all_close(outcome(row, tensors), expected, f"argument {i} expanded", tolerance=1e-9)


@over([row for row in ROWS if is_differentiable(row)])
def test_the_incoming_gradient_may_have_any_layout(row):
    def gradients_for(make_grad, argument_layout):
        tensors = row.tensors(tallow, "float32", layouts=[argument_layout] * len(row.data))
        results = row.run(tallow, tensors)
        grads = [make_grad(g.astype("float32")) for g in incoming(results)]
        return gradients(tallow, results, tensors, grads)

    def expanded(g):
        return tensor_of(tallow, repeated(g)).expand(g.shape)

    for arguments in ("row_major", "channels_last"):
        expected = gradients_for(lambda g: tensor_of(tallow, g), arguments)
        for layout in LAYOUTS[1:]:
            actual = gradients_for(lambda g, layout=layout: tensor_of(tallow, g, layout), arguments)
            assert_all_close(actual, expected, f"{layout} for {arguments} arguments")
        expected = gradients_for(lambda g: expanded(g).contiguous(), arguments)
        assert_all_close(gradients_for(expanded, arguments), expected, "expanded")


def assert_gradients_match_differences(function, arrays, indices, analytic, what):
    """`function` takes the arrays to a number. Each is moved along one random direction."""
    rng = np.random.default_rng(2)
    for i, gradient in zip(indices, analytic, strict=True):
        direction = rng.standard_normal(arrays[i].shape)
        up, down = (
            function([*arrays[:i], arrays[i] + step * direction, *arrays[i + 1 :]])
            for step in (STEP, -STEP)
        )
        along = (array_of(gradient) * direction).sum()
        assert_close(along, (up - down) / (2 * STEP), f"{what} {i}", 1e-6, scale=1)


def weighed(tensors, weights):
    return sum((array_of(t) * w).sum() for t, w in zip(tensors, weights, strict=True))


@over([row for row in ROWS if is_differentiable(row)])
def test_first_derivatives_match_finite_differences(row):
    arrays, tensors = row.arrays("float64"), row.tensors(tallow, "float64")
    results = row.run(tallow, tensors)
    weights = iter(incoming(results))
    weights = [next(weights) if y.requires_grad else 1.0 for y in results]

    def function(moved):
        return weighed(row.run(tallow, row.tensors(tallow, "float64", moved)), weights)

    fused = gradients(tallow, results, tensors)
    indices = [i for i, tensor in enumerate(tensors) if tensor.requires_grad]
    assert_gradients_match_differences(function, arrays, indices, fused, "gradient")
    tensors = row.tensors(tallow, "float64")
    recorded = gradients(tallow, row.run(tallow, tensors), tensors, create_graph=True)
    assert_all_close(recorded, fused, "while recording")


@over([row for row in ROWS if is_differentiable(row)])
def test_second_derivatives_match_finite_differences(row):
    count = len(row.data)
    arrays = row.arrays("float64") + incoming(row.run(tallow, row.tensors(tallow, "float64")))

    def first_derivatives(arrays, create_graph):
        tensors = row.tensors(tallow, "float64", arrays[:count])
        grads = [leaf_of(tallow, g) for g in arrays[count:]]
        results = row.run(tallow, tensors)
        return gradients(tallow, results, tensors, grads, create_graph), tensors + grads

    first, leaves = first_derivatives(arrays, True)
    rng = np.random.default_rng(3)
    weights = [rng.standard_normal(tuple(g.shape)) for g in first]
    grads = [tensor_of(tallow, w) for g, w in zip(first, weights, strict=True) if g.requires_grad]
    assert_gradients_match_differences(
        lambda moved: weighed(first_derivatives(moved, False)[0], weights),
        arrays,
        [i for i, leaf in enumerate(leaves) if leaf.requires_grad],
        gradients(tallow, first, leaves, grads),
        "second gradient",
    )


@over([row for row in ROWS if is_differentiable(row) and not isinstance(row.expected, Holds)])
def test_narrow_dtypes_have_the_gradients_of_float64(row):
    for dtype in {"float32", "float16", "bfloat16"}.intersection(row.dtypes):
        narrow = row.tensors(tallow, dtype)
        arrays = [a.astype("float64") if a.dtype.kind == "f" else a for a in row.arrays(dtype)]
        wide = row.tensors(tallow, "float64", arrays)
        actual = gradients(tallow, row.run(tallow, narrow), narrow)
        assert {dtype_of(g) for g in actual} == {dtype}
        assert_all_close(actual, gradients(tallow, row.run(tallow, wide), wide), dtype)


@over([row for row in ROWS if is_in_place_too(row)])
def test_in_place_forms_agree(row):
    dtype = row.dtypes[:2][-1]
    expected = outcome(row, row.tensors(tallow, dtype))
    for name, extra in in_place_forms(row):
        for layout in LAYOUTS:
            leaves = row.tensors(tallow, dtype)
            target = tensor_of(tallow, row.arrays(dtype)[0], layout).copy_(leaves[0])
            results = row.run(tallow, [target, *leaves[1:]], name, **extra)
            assert results[0] is target
            actual = results + gradients(tallow, results, leaves)
            assert_all_close(actual, expected, f"{name} on {layout}")


def takes_out(row):
    return any("out=None" in s.parameters for s in signatures_of(row)) and "Tensor." not in row.name


@over([row for row in ROWS if takes_out(row)])
def test_results_can_go_to_out(row):
    tensors = [tensor.detach() for tensor in row.tensors(tallow, row.dtypes[0])]
    expected = row.run(tallow, tensors)
    to_resize = [y.new_empty(0) for y in expected]
    with_gaps = [y.new_zeros(*y.shape, 2)[..., 1] for y in expected]
    for outs in (to_resize, with_gaps):
        results = row.run(tallow, tensors, out=outs if len(outs) > 1 else outs[0])
        assert all(result is out for result, out in zip(results, outs, strict=True))
        if not isinstance(row.expected, Holds):
            assert_all_close(outs, expected, "out", tolerance=0)


@over(REFUSALS)
def test_bad_input_is_refused_before_anything_is_written(row):
    tensors = [tensor.detach() for tensor in row.tensors(tallow, "float32")]
    with pytest.raises(row.expected) as raised:
        row.run(tallow, tensors)
    operator, _, message = str(raised.value).partition(": ")
    assert raised.type is row.expected
    assert operator == (row.complainer or short_name(row))
    assert row.complaint and row.complaint in message
    for tensor, array in zip(tensors, row.arrays("float32"), strict=True):
        assert_close(tensor, array, "an argument, afterwards", tolerance=0)


def odd_tensors(tensor):
    shape = tuple(tensor.shape)
    shapes = [(), (0,), shape[1:], (1, *shape), (*shape[:-1], 50)]
    shapes += [(*shape[:axis], 0, *shape[axis + 1 :]) for axis in range(len(shape))]
    for odd in shapes:
        yield tallow.ones(odd, dtype=tensor.dtype, requires_grad=tensor.requires_grad)
    for dtype in (tallow.bool, tallow.uint8, tallow.int64, tallow.float16, tallow.float64):
        yield tensor.detach().to(dtype)
    if tensor.dtype == tallow.int64:
        yield from (tallow.full_like(tensor, value) for value in (-(2**63), 2**63 - 1))
    elif tensor.is_floating_point():
        yield from (tallow.full_like(tensor, value) for value in (np.nan, np.inf, -1e30))


def odd_options(value):
    if isinstance(value, bool):
        return [not value]
    if isinstance(value, int):
        return [0, -1, 17, -17, 2**62, 2**63 - 1, -(2**63)]
    if isinstance(value, float):
        return [0.0, -1.0, 1e300, np.inf, np.nan]
    if isinstance(value, str):
        return ["", "nonsense"]
    if isinstance(value, tuple | list) and all(isinstance(item, int) for item in value) and value:
        first = [(odd, *value[1:]) for odd in odd_options(value[0])]
        return [(), (*value, 1), (1,) * 17, *first, *((odd,) * len(value) for odd, *_ in first)]
    return []


# Rows whose refusals may come from the operator that does their work, and name that one.
DELEGATES = {
    "mse_loss l1_loss huber_loss": "reduce_weighted",
    "triplet_margin_with_distance_loss": "triplet_margin_loss",
    "__rand__": "bitwise_and",
    "__ror__": "bitwise_or",
    "__rxor__": "bitwise_xor",
    "__rlshift__": "bitwise_left_shift",
    "__rrshift__": "bitwise_right_shift",
    "__rsub__ rsub": "sub",
    "__rfloordiv__": "floor_divide",
    "__rmod__": "remainder",
    "__rmatmul__": "matmul",
    "conv1d_input conv2d_input": "conv_input_grad",
    "conv2d_weight": "conv_weight_grad",
    "convolution": "conv1d conv2d conv_transpose1d conv_transpose2d",
    "channels_last": "contiguous",
    "empty_strided": "zero_",
    "getitem": "index",
    "norm": "vector_norm matrix_norm linalg.norm",
    "fractional_max_pool2d fractional_max_pool3d": "fractional_max_pool",
    "constant_pad_nd": "pad",
    "max": "amax",
    "min": "amin",
    "var_mean": "var",
    "std_mean": "std",
    "broadcast_to": "expand",
    "roi_align": "cat",
    "_lbfgs_direction": "lbfgs",
}

# These results exist for a singular matrix, but their derivatives do not.
SINGULAR_IN_BACKWARD = {"linalg.qr", "linalg.slogdet", "slogdet", "logdet"}


def operators_behind(row):
    """The names that may begin the row's error messages, in lower case."""
    name = short_name(row).partition(",")[0]
    others = [others for names, others in DELEGATES.items() if name in names.split()]
    return {name, name.removeprefix("_").removesuffix("_step"), *" ".join(others).split()}


def assert_blames_the_arguments(error, row):
    """Only internal errors and the guard's carry a note that mentions the native stack."""
    assert type(error) in ARGUMENT_ERRORS
    assert str(error).partition(": ")[0].lower() in operators_behind(row)
    assert not any("native stack" in note.lower() for note in getattr(error, "__notes__", []))


@pytest.mark.filterwarnings("ignore:.*so they are broadcast")
@over(ROWS)
def test_odd_arguments_are_refused_by_name_or_give_a_result_with_gradients(row, sealed):
    def attempt(variant, tensors):
        try:
            results = variant.run(tallow, tensors)
        except ARGUMENT_ERRORS as error:
            assert_blames_the_arguments(error, row)
            return
        try:
            gradients(tallow, results, tensors)
        except RuntimeError as error:
            assert row.name in SINGULAR_IN_BACKWARD and str(error).endswith("is singular")

    dtype = row.dtypes[0]
    for i, tensor in enumerate(row.tensors(tallow, dtype)):
        for odd in [*odd_tensors(tensor), tensor.detach().to(sealed)]:
            tensors = row.tensors(tallow, dtype)
            attempt(row, [*tensors[:i], odd, *tensors[i + 1 :]])
    for key, value in [*enumerate(row.args), *row.kwargs.items()]:
        for odd in odd_options(value):
            attempt(row.with_option(key, odd), row.tensors(tallow, dtype))
