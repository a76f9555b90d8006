"""What an agent and a master both set up before their work."""

import asyncio
import contextlib
import logging
import resource
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

_SIGEV_SIGNAL = 0
_RESET_SECONDS = 2


def kill_if_frozen_for(seconds: float) -> None:
    """Has the kernel kill this process if its event loop stops for that long."""
    # Without ctypes, a frozen master holds its own container until YARN gives up on it.
    with contextlib.suppress(ImportError, OSError, AttributeError):
        import ctypes

        class SignalEvent(ctypes.Structure):
            _fields_ = (("value", ctypes.c_void_p), ("signal", ctypes.c_int), ("how", ctypes.c_int * 15))

        # Before glibc 2.34, timers are in a library of their own.
        library, timer = ctypes.CDLL("librt.so.1"), ctypes.c_void_p()
        event = SignalEvent(None, signal.SIGKILL, (_SIGEV_SIGNAL,))
        if library.timer_create(time.CLOCK_MONOTONIC, ctypes.byref(event), ctypes.byref(timer)) != 0:
            return
        # The fields are the interval, which is zero, and the time to wait. Each is seconds and nanoseconds.
        delay = (ctypes.c_long * 4)(0, 0, int(seconds) + _RESET_SECONDS, 0)

        def reset() -> None:
            library.timer_settime(timer, 0, delay, None)
            asyncio.get_event_loop().call_later(_RESET_SECONDS, reset)

        reset()


def new_event_loop(log: logging.Handler) -> asyncio.AbstractEventLoop:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s", handlers=[log])
    # The coordinator has a socket for each task.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    # YARN counts virtual memory too.
    threading.stack_size(1024 * 1024)
    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    loop.set_default_executor(ThreadPoolExecutor(4))
    return loop
