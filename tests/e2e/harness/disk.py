"""Counts, slows and holds a node's syncs, fails its I/O and sets its free space: disk_shim.c."""

import ctypes
import functools
import mmap
import subprocess
import tempfile
from pathlib import Path

_build_directory = tempfile.TemporaryDirectory(prefix="flotilla-shim-")


class _Controls(ctypes.Structure):
    """`struct controls` of disk_shim.c."""

    _fields_ = [
        (field, ctypes.c_uint64)
        for field in (
            "delay_us",
            "hold",
            "fail_next_log_sync",
            "sync_count",
            "held_count",
            "free_bytes",
            "fatal_load_sync",
            "cached_inode",
            "cached_from",
            "failing_call",
        )
    ] + [("failing_pattern", ctypes.c_char * 64)]


@functools.cache
def build_shim(name):
    library = Path(_build_directory.name) / f"{name}.so"
    source = Path(__file__).with_name(f"{name}.c")
    flags = ["-D_GNU_SOURCE", "-O1", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC"]
    subprocess.run(["cc", *flags, source, "-o", library], check=True)
    return library


class Disk:
    def __init__(self, path):
        path.write_bytes(bytes(ctypes.sizeof(_Controls)))
        with path.open("r+b") as file:
            self._controls = _Controls.from_buffer(mmap.mmap(file.fileno(), 0))
        self.env = {"LD_PRELOAD": str(build_shim("disk_shim")), "DISK_SHIM_CONTROLS": str(path)}

    @property
    def sync_count(self):
        """Finished calls of fsync and fdatasync, on any file."""
        return self._controls.sync_count

    @property
    def held_count(self):
        """The syncs that hold() keeps waiting now."""
        return self._controls.held_count

    def slow_down(self, delay_ms):
        self._controls.delay_us = 1000 * delay_ms

    def hold(self):
        """No sync returns until heal()."""
        self._controls.hold = 1

    def fail_next_log_sync(self, *, stays_cached=False):
        """One sync of the shared log gets EIO and loses its data. Later ones succeed.

        With `stays_cached`, the loss shows only once the file is dropped from the page cache.
        """
        self._controls.fail_next_log_sync = 2 if stays_cached else 1

    def fail(self, call, pattern):
        """Until heal(), every "sync", "write" or "read" gets EIO if the file's path matches."""
        self._controls.failing_pattern = pattern.encode()
        self._controls.failing_call = ["sync", "write", "read"].index(call) + 1

    def die_during_load(self, sync_number):
        """SIGKILL before this sync; number 1 is that of a snapshot's first table file."""
        self._controls.fatal_load_sync = sync_number

    def set_free_bytes(self, count):
        """What the node is told from now on. Zero is the truth again."""
        self._controls.free_bytes = count

    def heal(self):
        self._controls.delay_us = self._controls.hold = self._controls.fail_next_log_sync = 0
        self._controls.fatal_load_sync = self._controls.failing_call = 0
