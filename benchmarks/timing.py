import os
import subprocess
import time
from statistics import median


def seconds(action, rounds=1):
    def once():
        began = time.perf_counter()
        action()
        return time.perf_counter() - began

    return median(once() for _ in range(rounds))


def process(*command, rounds=1):
    """Its median seconds, its peak memory in MB, and its output."""
    ends = []

    def run():
        with subprocess.Popen([*map(str, command)], stdout=subprocess.PIPE, text=True) as child:
            output, (_, status, usage) = child.stdout.read(), os.wait4(child.pid, 0)
        assert status == 0, output
        ends.append((usage.ru_maxrss * 1024 / 1e6, output))

    return seconds(run, rounds), *ends[-1]
