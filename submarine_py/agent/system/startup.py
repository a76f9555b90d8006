"""What an agent and a master both set up before their work."""

import asyncio
import logging
import resource
import threading
from concurrent.futures import ThreadPoolExecutor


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
