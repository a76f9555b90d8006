"""Has the kernel kill this process if its event loop stops, even by SIGSTOP. It takes no second process."""

import asyncio
import contextlib
import signal
import time

_SIGEV_SIGNAL = 0
_RESET_SECONDS = 2


def kill_if_frozen_for(seconds: float) -> None:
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
        # No interval, and then the time to wait. Each is seconds and nanoseconds.
        delay = (ctypes.c_long * 4)(0, 0, int(seconds) + _RESET_SECONDS, 0)

        def reset() -> None:
            library.timer_settime(timer, 0, delay, None)
            asyncio.get_event_loop().call_later(_RESET_SECONDS, reset)

        reset()
