"""autograd.functional, and the rarer arguments of autograd and checkpoint."""

import contextlib

import pytest

import tallow
from tallow import autograd
from tallow.autograd import functional
from tallow.utils.checkpoint import checkpoint

X, Y = tallow.tensor([1.0, 2]), tallow.tensor(3.0)


def listed(tree):
    return tree.tolist() if isinstance(tree, tallow.Tensor) else [listed(each) for each in tree]


def pair(x, y):
    return x * x * y, y + 1


def test_a_jacobian_has_a_block_for_each_output_and_input():
    blocks = [[[[6, 0], [0, 12]], [1, 4]], [[0, 0], 1]]
    with tallow.no_grad():
        assert listed(functional.jacobian(pair, (X, Y))) == blocks
    with pytest.raises(RuntimeError, match="does not depend"):
        functional.jacobian(pair, (X, Y), strict=True)


def test_products_with_the_jacobian_come_with_the_outputs():
    v = (tallow.tensor([1.0, 10]), tallow.tensor(2.0))
    assert listed(functional.vjp(pair, (X, Y), v)) == [[[3, 12], 4], [[6, 120], 43]]
    assert listed(functional.jvp(pair, (X, Y), v)) == [[[3, 12], 4], [[8, 128], 2]]


def test_a_hessian_has_a_history_only_on_request():
    def cubic(x):
        return x[0] * x[1] ** 2

    x = X.clone().requires_grad_()
    assert listed(functional.hvp(cubic, x, tallow.ones(2))) == [4, [4, 6]]
    assert not functional.hessian(cubic, x).requires_grad
    hessian = functional.hessian(cubic, x, create_graph=True)
    assert listed([hessian, *autograd.grad(hessian.sum(), x)]) == [[[0, 4], [4, 2]], [2, 4]]
    with pytest.raises(RuntimeError, match="one element"):
        functional.hessian(tallow.exp, x)


def test_a_batch_of_incoming_gradients_gives_a_batch_of_gradients():
    x = X.clone().requires_grad_()
    y = x * x
    assert listed(autograd.grad(y, x, tallow.eye(2), is_grads_batched=True)) == [[[2, 0], [0, 4]]]
    with pytest.raises(RuntimeError, match="retain_graph"):
        y.sum().backward()


def test_gradcheck_takes_pytorchs_switches_but_not_forward_mode():
    x = X.double().requires_grad_()
    assert autograd.gradcheck(tallow.sin, x, fast_mode=True, check_undefined_grad=False)
    assert autograd.gradgradcheck(tallow.sin, x, gen_non_contig_grad_outputs=True)
    with pytest.raises(NotImplementedError, match="forward-mode"):
        autograd.gradgradcheck(tallow.sin, x, check_fwd_over_rev=True)


def test_tensors_saved_on_the_cpu_return_to_their_device(sealed):
    x = X.to(sealed).requires_grad_()
    with autograd.graph.save_on_cpu():
        y = (x * x).sum()
    y.backward()
    assert x.grad.device == sealed and x.grad.tolist() == [2, 4]


def test_a_profile_credits_work_to_the_name_of_its_block():
    with autograd.profiler.profile() as profile, autograd.profiler.record_function("my block"):
        X.exp()
    assert "my block" in profile.table("module")


@pytest.mark.parametrize("early_stop", [True, False])
def test_a_checkpoint_runs_in_its_contexts_and_may_stop_early(early_stop):
    log = []

    @contextlib.contextmanager
    def noting(word):
        log.append(word)
        yield

    def function(x):
        y = x.exp()
        log.append("end")
        return y

    x = tallow.zeros(1, requires_grad=True)
    options = {"context_fn": lambda: (noting("first"), noting("second")), "early_stop": early_stop}
    checkpoint(function, x, use_reentrant=False, **options).backward()
    assert log == ["first", "end", "second", "end"][: 4 - early_stop] and x.grad.item() == 1


@pytest.mark.parametrize("name", ["jacobian", "hessian", "vjp", "jvp", "vhp", "hvp"])
def test_what_is_not_a_tensor_is_refused_by_name(name):
    run, x = getattr(tallow.autograd.functional, name), tallow.ones(1)
    for inputs in (1.0, None, (), (x, "text"), {"x": x}):
        with pytest.raises(TypeError, match="`inputs` must be a Tensor or a tuple"):
            run(tallow.sin, inputs)
    for result in (1.0, None, (x, None), {"y": x}):
        with pytest.raises(TypeError, match="what `func` returns must be a Tensor"):
            run(lambda _, result=result: result, x)


@pytest.mark.parametrize("name", ["vjp", "jvp", "vhp", "hvp"])
def test_a_vector_that_does_not_fit_is_refused(name):
    run, x = getattr(tallow.autograd.functional, name), tallow.ones(2)
    func = tallow.sum if "h" in name else tallow.sin
    for v, error, words in [
        (1, TypeError, "`v` must be a Tensor"),
        (None, RuntimeError, "may be None only"),
        ((x, x), RuntimeError, "v has 2 tensors"),
        (tallow.ones(3), RuntimeError, r"v has shape \[3\]"),
    ]:
        with pytest.raises(error, match=words):
            run(func, x, v)


def test_fast_gradcheck_calls_the_function_a_few_times_and_finds_one_wrong_entry():
    from tallow.autograd.gradcheck import GradcheckError, gradcheck

    x, calls = tallow.rand(100, dtype=tallow.float64, requires_grad=True), []
    assert gradcheck(lambda x: calls.append(None) or x.sin(), x, fast_mode=True)
    assert len(calls) == 3 and tallow.autograd.gradcheck is gradcheck
    for wrong in (lambda x: tallow.cat([x[:-1], x[-1:].detach()]), tallow.detach):
        with pytest.raises(GradcheckError, match="Jacobian mismatch"):
            gradcheck(wrong, x, fast_mode=True)
