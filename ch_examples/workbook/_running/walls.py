"""Has the operating system confine a process: Landlock and seccomp on Linux, Seatbelt on macOS."""

from __future__ import annotations

import ctypes
import errno
import os
import signal
import site
import sys
import sysconfig
from pathlib import Path
from typing import Any

import numpy as np

import ch_examples
import common
import dataset
from dataset import mnist

MAX_MEMORY, MAX_FILE_BYTES = 2 * 2**30, 256 * 2**20

_SYSTEM = """/lib /lib64 /usr/lib /usr/lib64 /usr/local/lib /usr/share/fonts /usr/share/zoneinfo
/etc/ld.so.cache /etc/localtime /dev/urandom /proc/cpuinfo /sys/devices/system/cpu /System/Library
/opt/homebrew/Cellar /usr/local/Cellar"""

# Linux refuses every other call: sockets, new processes, signals, links, a file's permissions.
_CALLS = """read readv pread64 write writev pwrite64 close lseek dup dup2 dup3 pipe pipe2 sendfile
stat lstat fstat newfstatat statx fstatfs access faccessat faccessat2 readlink readlinkat getdents64
getcwd chdir fchdir mkdir mkdirat rmdir unlink unlinkat rename renameat renameat2 ftruncate fsync
fdatasync umask brk mmap munmap mremap mprotect madvise mbind futex rseq set_robust_list membarrier
rt_sigaction rt_sigprocmask rt_sigreturn sigaltstack restart_syscall poll ppoll select pselect6
nanosleep clock_nanosleep clock_gettime clock_getres gettimeofday time times getrusage getrandom
getpid getppid gettid getuid geteuid getgid getegid getrlimit getcpu uname sysinfo sched_yield
sched_getaffinity exit exit_group"""
_SET_PARENT_DEATH_SIGNAL = 1
_CLONE_THREAD, _FIOCLEX, _F_SETLKW, _F_DUPFD_CLOEXEC = 0x10000, 0x5451, 7, 1030


def obstacle() -> str | None:
    """Why this system cannot confine a process, or None if it can."""
    try:
        if sys.platform == "linux":
            import landlock
            import pyseccomp  # noqa: F401

            landlock.landlock_abi_version()
        elif sys.platform == "darwin" and (3, 10) <= sys.version_info < (3, 15):
            import nono_py  # noqa: F401
        else:
            return "that needs Linux, or macOS with Python 3.10 to 3.14"
    except ModuleNotFoundError as error:
        return f"{error.name} is missing. To get it: python -m pip install {error.name}"
    except RuntimeError as error:
        return f"the system's package libseccomp2 is missing ({error})"
    except Exception:  # landlock may fail once more, as it looks for the reason
        return "this kernel has no Landlock. Linux has it since 5.13, unless it is turned off"
    return None


class Refusal(OSError):
    def __str__(self) -> str:
        return (
            f"The students' code cannot be confined here: {self.args[0]}.\nEither mark on a recent "
            "Linux, which on Windows means in WSL (`wsl --install`), or, for a class that you "
            "trust, add --no-sandbox. Their code can then do all that you can."
        )


def readable_paths() -> list[Path]:
    """Python's libraries, ours and the data. Not the checkout, where a teacher may keep files."""
    libraries = [sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")]
    libraries += [*site.getsitepackages(), site.getusersitepackages(), *_SYSTEM.split()]
    paths = [*map(Path, libraries), Path(sys.base_prefix, "lib"), Path(mnist.__file__)]
    paths += [Path(package.__file__ or "").parent for package in (ch_examples, common, dataset)]
    paths += [Path(np.__file__).parents[1]]  # which may be on PYTHONPATH
    for name in mnist.DATASETS:
        paths += [Path(mnist.dataset_dir, f"{name}.pkl"), Path(mnist.dataset_dir, name)]
    paths += [path.resolve() for path in paths]  # macOS goes by the spelling, and uv uses links
    return list(dict.fromkeys(path.absolute() for path in paths if path.exists()))


def confine(readable: list[Path], writable: Path) -> None:
    """From now on, and for good. It raises OSError unless the walls are seen to hold."""
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (MAX_FILE_BYTES, MAX_FILE_BYTES))
        if sys.platform == "linux":
            resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY, MAX_MEMORY))
            ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)  # if we are killed
            _confine_files_on_linux(readable, writable)
            _confine_calls_on_linux()
        else:
            resource.setrlimit(resource.RLIMIT_NPROC, (0, 0))
            _confine_on_macos(readable, writable)
    try:
        os.listdir(writable.parent)
    except PermissionError:
        return
    raise OSError(f"{writable.parent} could still be read")


def _confine_files_on_linux(readable: list[Path], writable: Path) -> None:
    import pyseccomp  # noqa: F401 (now, since it could not find its library afterwards)
    from landlock import FSAccess, Ruleset

    rules = Ruleset()
    for path in readable:
        rules.allow(path, rules=FSAccess.READ_FILE | (FSAccess.READ_DIR if path.is_dir() else 0))
    rules.allow("/proc/self/maps", rules=FSAccess.READ_FILE)  # where threadpoolctl looks for BLAS
    rules.allow(os.devnull, rules=FSAccess.READ_FILE | FSAccess.WRITE_FILE)
    rules.allow(writable)
    rules.apply()


def _confine_calls_on_linux() -> None:
    from pyseccomp import ALLOW, EQ, ERRNO, LE, MASKED_EQ, Arch, Arg, SyscallFilter, resolve_syscall

    allowed: list[tuple[str, list[Any]]] = [(name, []) for name in _CALLS.split()] + [
        ("clone", [Arg(0, MASKED_EQ, _CLONE_THREAD, _CLONE_THREAD)]),  # a thread, not a process
        ("prlimit64", [Arg(2, EQ, 0)]),  # reading a limit, not setting one
        ("ioctl", [Arg(1, EQ, _FIOCLEX)]),
        ("fcntl", [Arg(1, LE, _F_SETLKW)]),  # the next ones can send signals
        ("fcntl", [Arg(1, EQ, _F_DUPFD_CLOEXEC)]),
    ]
    for name, flags in (("open", 1), ("openat", 2)):  # before Linux 6.2, Landlock misses O_TRUNC
        allowed += [(name, [Arg(flags, MASKED_EQ, os.O_TRUNC, 0)])]
        allowed += [(name, [Arg(flags, MASKED_EQ, 3, mode)]) for mode in (os.O_WRONLY, os.O_RDWR)]

    rules = SyscallFilter(ERRNO(errno.EPERM))
    rules.add_rule(ERRNO(errno.ENOSYS), "clone3")  # so the C library turns to clone
    for name, conditions in allowed:
        if resolve_syscall(Arch.NATIVE, name) >= 0:  # each kind of processor lacks some
            rules.add_rule(ALLOW, name, *conditions)
    rules.load()


def _confine_on_macos(readable: list[Path], writable: Path) -> None:
    from nono_py import AccessMode, CapabilitySet, apply

    rules = CapabilitySet()
    for path in readable:
        (rules.allow_path if path.is_dir() else rules.allow_file)(str(path), AccessMode.READ)
    rules.allow_file(os.devnull, AccessMode.READ_WRITE)
    rules.allow_path(str(writable), AccessMode.READ_WRITE)
    rules.block_network()
    apply(rules)
