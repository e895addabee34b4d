"""Runs a command, then adds a line to its output: its seconds and its peak resident MiB.

A child's peak starts at its parent's size, so the parent has to be this small process and not the benchmark.
"""

import os
import sys
import time

if __name__ == "__main__":
    start = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
    seconds = time.perf_counter() - start
    print(f"\n{seconds} {usage.ru_maxrss / (2**20 if sys.platform == 'darwin' else 2**10)}")
    sys.exit(os.waitstatus_to_exitcode(status))
