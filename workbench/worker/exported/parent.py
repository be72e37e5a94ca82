"""Forks a pristine instance for each episode, and clears up after it. It runs none of the environment's code.

A request is one byte with two sockets: one that the instance talks on, and a lease, which brings its folder's path.
When the other end of the lease closes, the instance's processes are killed and its folder is removed. That also
happens when the package's own process is killed.
"""

from __future__ import annotations

import contextlib
import gc
import os
import selectors
import socket
import traceback

from workbench.model.removal import remove_folder
from workbench.worker import finding, processes
from workbench.worker.exported import instance

_LONGEST_PATH = 4096


def main(descriptor: int) -> None:
    finding.warm_exportable()
    gc.freeze()  # Or each fork's first collection would copy every page.
    requests = socket.socket(fileno=descriptor)
    # Unlike epoll, poll has nothing in the kernel that a fork would share.
    selector = selectors.PollSelector()
    selector.register(requests, selectors.EVENT_READ)
    try:
        while True:
            for key, _ in selector.select():
                if key.data:
                    _end(selector, key)
                elif sockets := socket.recv_fds(requests, 1, 2)[1]:
                    _begin(selector, *sockets)
                else:
                    return
    finally:
        for key in list(selector.get_map().values()):
            if key.data:
                _end(selector, key)


def _begin(selector: selectors.BaseSelector, talk: int, lease: int) -> None:
    folder = os.fsdecode(os.read(lease, _LONGEST_PATH))
    try:
        pid = os.fork()
    except OSError:  # This episode fails, and the others go on.
        traceback.print_exc()
        remove_folder(folder)
        os.close(lease)
    else:
        if pid == 0:
            _become_instance(talk, folder, [lease, *(key.fd for key in selector.get_map().values())])
        selector.register(lease, selectors.EVENT_READ, (pid, folder))
    os.close(talk)


def _become_instance(talk: int, folder: str, inherited: list[int]) -> None:
    try:
        os.setsid()
        processes.die_with_parent()
        for descriptor in inherited:
            os.close(descriptor)
        instance.main(talk, folder)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(0)


def _end(selector: selectors.BaseSelector, key: selectors.SelectorKey) -> None:
    pid, folder = key.data
    processes.kill_group(pid)
    with contextlib.suppress(ChildProcessError):
        os.waitpid(pid, 0)
    remove_folder(folder)
    selector.unregister(key.fd)
    os.close(key.fd)
