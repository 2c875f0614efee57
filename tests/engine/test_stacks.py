"""Reading other threads' stacks can corrupt the interpreter, so this runs in a process of its own."""

import subprocess
import sys

PROGRAM = """
import gc, threading, time, types
from crewviz.engine.stacks import frames_of_all_threads

def dive(depth):
    return dive(depth - 1) if depth else time.sleep(0.0001)

def overwrite(depth):
    a = b = c = d = e = f = g = h = i = j = k = l = m = n = o = p = q = r = s = t = u = v = w = x = y = z = {}
    return overwrite(depth - 1) if depth else time.sleep(0.0001)

def work():
    while True:
        dive(40), overwrite(20)

for _ in range(3):
    threading.Thread(target=work, daemon=True).start()
# Like a finaliser that closes a file, this lets other threads run during a collection.
reader = threading.get_ident()
gc.callbacks.append(lambda *_: threading.get_ident() == reader and time.sleep(0.0003))
gc.set_threshold(5)
for _ in range(600):
    assert all(type(frame.f_code) is types.CodeType for frame in frames_of_all_threads())
    time.sleep(0.0002)
print(gc.isenabled())
"""


def test_stacks_are_read_safely_while_their_threads_run():
    assert subprocess.check_output([sys.executable, "-c", PROGRAM], timeout=60).split() == [b"True"]
