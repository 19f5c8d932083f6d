"""What the library does to a Python process: its threads, its forks and its exit."""

import subprocess
import sys

import pytest

PRELUDE = """
import os, threading, time
import numpy as np
import phi_kernels as phi

x = np.ones(1 << 20, np.float32)
def thread_count():
    return len(os.listdir("/proc/self/task"))
"""


def run(script, prelude=PRELUDE):
    done = subprocess.run(
        [sys.executable, "-c", prelude + script], capture_output=True, text=True, timeout=60
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.strip()


def test_python_threads_share_one_pool():
    script = """
before = thread_count()
barrier = threading.Barrier(9)
def work():
    phi.call("exp", x)
    barrier.wait()
    barrier.wait()
for _ in range(8):
    threading.Thread(target=work).start()
barrier.wait()
print(thread_count() - before - 8 < phi.Context().threads)
barrier.wait()
"""
    assert run(script) == "True"


@pytest.mark.parametrize(
    "operand",
    ["x", "np.ones(2)", "Slow()"],
    ids=["in a kernel", "between kernels", "in a producer"],
)
def test_a_daemon_thread_in_a_call_lets_the_interpreter_exit(operand):
    script = f"""
class Slow:
    def __dlpack_device__(self):
        return 1, 0
    def __dlpack__(self, **keywords):
        time.sleep(0.001)
        return x.__dlpack__(**keywords)
def work(operand={operand}):
    while True:
        phi.call("exp", operand)
for _ in range(2):
    threading.Thread(target=work, daemon=True).start()
time.sleep(0.1)
"""
    for _ in range(3):
        assert run(script) == ""


def test_an_earlier_exit_handler_may_still_use_threads():
    prelude = """
import atexit, queue
jobs, answers = queue.Queue(), queue.Queue()
atexit.register(lambda: (jobs.put(1), print(answers.get(timeout=10))))
"""
    script = """
def work():
    jobs.get()
    answers.put(phi.call("exp", x).shape)
threading.Thread(target=work, daemon=True).start()
"""
    assert run(script, prelude + PRELUDE) == "(1048576,)"
