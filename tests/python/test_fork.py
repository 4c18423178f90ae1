"""A forked child can train, whatever its parent's other threads were doing."""

FORKS_DURING_A_PASS = """
import os, signal, threading, tallow
x, may_go_on = tallow.tensor(3.0, requires_grad=True), threading.Event()
y = x.square()
y.register_hook(lambda grad: grad * may_go_on.wait())
future = tallow.autograd.backward_async(y)
if os.fork() == 0:
    signal.alarm(60)
    x.exp().log().backward()
    print(future.exception(), round(x.grad.item()), flush=True)
    os._exit(0)
os.wait()
may_go_on.set()
future.wait()
print(x.grad.item())
"""


def test_a_pass_in_the_background_fails_in_the_child_and_goes_on_in_the_parent(run_python):
    done = run_python("-c", FORKS_DURING_A_PASS)
    assert done.stdout.endswith("wait for it before forking 1\n6.0\n"), done.stderr
