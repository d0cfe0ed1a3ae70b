import subprocess
import sys
import time
from contextlib import ExitStack

import psutil
import torch

from forethought.engine.threads import Threads


def test_the_engine_takes_one_thread_while_other_programs_fill_the_cores_and_gives_the_count_back():
    before = torch.get_num_threads()
    with ExitStack() as stack:
        stack.callback(torch.set_num_threads, before)
        torch.set_num_threads(2)
        threads = Threads()
        for _ in range(psutil.cpu_count()):
            stack.callback(stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"])).kill)
        for _ in range(300):
            threads.fit()
            if torch.get_num_threads() == 1:
                break
            time.sleep(0.1)
        assert torch.get_num_threads() == 1
        threads.restore()
        assert torch.get_num_threads() == 2
