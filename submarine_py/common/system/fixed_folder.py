"""Gives a task's folder the same path in every container, since checkpoints store the paths of their files."""

import contextlib
import fcntl
import os
import stat
from typing import Optional

_CLONE_NEWNS, _CLONE_NEWUSER = 0x20000, 0x10000000
_MS_BIND, _MS_REC, _MS_SLAVE, _MNT_DETACH = 0x1000, 0x4000, 0x80000, 2
# Cleaners of /tmp skip what is locked, or was touched in the last few days.
TOUCH_SECONDS = 3600
# YARN's launch script lists five levels of a container's files, and fails at a loop of links or a file that vanishes.
# A task's folder lies this deep in the shared mount, so that nothing in it can keep another task from starting.
_BELOW_YARNS_LISTING = "job/node/tasks"


class FixedFolder:
    """The fixed path of one task, as far as the node allows it. Call `enter` before any thread is started."""

    def __init__(self, path: str, task: str) -> None:
        self._path = path
        self._own = os.path.join(path, task)
        self._lock = -1
        self._is_mounted = False
        self._link: Optional[str] = None

    def enter(self, is_in_docker: bool, may_mount: bool) -> None:
        """Makes the fixed path the current folder, if Docker has mounted it or the node allows a private mount."""
        with contextlib.suppress(OSError, ImportError):
            if _is_mount_point(self._path):
                if os.path.samefile(self._path, "."):
                    os.chdir(self._path)
                elif is_in_docker:
                    self._move_into_mount()
                # Otherwise this job runs inside another task, whose folder that is.
            elif self._claim() and may_mount and _can_mount(self._path):
                _mount(self._path)
                self._is_mounted = True
                os.chdir(self._path)

    def path_of(self, name: str) -> str:
        """Returns the path of an entry in the current folder. With no mount, that is a link's, if one can be made."""
        real = os.path.realpath(name)
        if self._lock < 0 or real.startswith(self._path + "/"):
            return real
        with contextlib.suppress(OSError):
            # Another job with the same checkpoint path may be running here.
            fcntl.flock(os.open(f"{self._own}.lock", os.O_CREAT | os.O_RDWR, 0o600), fcntl.LOCK_EX | fcntl.LOCK_NB)
            with contextlib.suppress(FileNotFoundError):
                os.unlink(self._own)
            os.symlink(real, self._own)
            self._link = self._own
        return self._link or real

    def touch(self) -> None:
        with contextlib.suppress(OSError):
            os.utime(self._lock)
            if self._link:
                os.utime(self._link, follow_symlinks=False)
                os.utime(f"{self._link}.lock")

    def leave(self) -> None:
        """Removes the folder, if this is the last task on the node that uses it."""
        if self._lock < 0:
            return
        with contextlib.suppress(OSError):
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if self._is_mounted:
                _call("umount2", os.fsencode(self._path), _MNT_DETACH)
            for name in os.listdir(self._lock):
                os.unlink(name, dir_fd=self._lock)
            os.rmdir(self._path)

    def _claim(self) -> bool:
        """Makes and locks the folder. Returns whether it is a private folder of this user's."""
        for _ in range(3):
            with contextlib.suppress(FileExistsError):
                os.mkdir(self._path, 0o700)
            with contextlib.suppress(FileNotFoundError):
                lock = os.open(self._path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
                info = os.fstat(lock)
                if info.st_uid != os.getuid() or info.st_mode & (stat.S_IRWXG | stat.S_IRWXO):
                    return False
                fcntl.flock(lock, fcntl.LOCK_SH)
                # Otherwise the last task has just removed it.
                if os.path.samestat(info, os.lstat(self._path)):
                    self._lock = lock
                    return True
        return False

    def _move_into_mount(self) -> None:
        """Moves into a folder of this task's own, since YARN mounts one folder for all of a job's tasks on a node."""
        own = os.path.join(self._path, _BELOW_YARNS_LISTING, os.path.basename(self._own))
        with contextlib.suppress(FileNotFoundError):
            os.rename(own, f"{own}.{os.urandom(4).hex()}")
        os.makedirs(own, 0o700)
        for name in os.listdir("."):
            os.symlink(os.path.abspath(name), os.path.join(own, name))
        os.chdir(own)


def _is_mount_point(path: str) -> bool:
    """Whether the path is mounted. `os.path.ismount` misses a folder that is mounted from the same disk."""
    with open("/proc/self/mountinfo", "rb") as mounts:
        return any(line.split()[4] == os.fsencode(path) for line in mounts)


def _can_mount(path: str) -> bool:
    """Tries the mount in a child, since some systems let a process into a namespace that it cannot use or leave."""
    child = os.fork()
    if not child:
        try:
            _mount(path)
            os._exit(0)
        finally:
            os._exit(1)
    return os.waitpid(child, 0)[1] == 0


def _mount(path: str) -> None:
    """Mounts the current folder at the path, for this process and its children only. They keep their user and group."""
    user, group = os.getuid(), os.getgid()
    _call("unshare", _CLONE_NEWNS | (_CLONE_NEWUSER if user else 0))
    maps = (("setgroups", "deny"), ("uid_map", f"{user} {user} 1"), ("gid_map", f"{group} {group} 1"))
    for name, text in maps if user else ():
        with open(f"/proc/self/{name}", "w") as file:
            file.write(text)
    _call("mount", None, b"/", None, _MS_REC | _MS_SLAVE, None)
    _call("mount", b".", os.fsencode(path), None, _MS_BIND | _MS_REC, None)


def _call(name: str, *arguments: object) -> None:
    import ctypes

    if getattr(ctypes.CDLL(None, use_errno=True), name)(*arguments):
        raise OSError(ctypes.get_errno(), f"{name} failed")
