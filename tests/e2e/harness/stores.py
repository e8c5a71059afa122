"""Changes rows in a stopped node's stores through RocksDB, so that its own checksums still hold."""

import contextlib
import ctypes
import ctypes.util
from ctypes import POINTER, byref, c_char_p, c_size_t, c_void_p

_COLUMNS = {"state": [b"default"], "log": [b"default", b"entries", b"records"]}
_library = ctypes.CDLL(ctypes.util.find_library("rocksdb"))


def _call(name, *arguments, result=c_void_p):
    function = getattr(_library, f"rocksdb_{name}")
    function.restype = result
    value = function(*arguments)
    return c_void_p(value) if result is c_void_p else value


def _checked(name, *arguments):
    error = c_char_p()
    value = _call(name, *arguments, byref(error))
    assert error.value is None, error.value
    return value


def _read(name, iterator):
    size = c_size_t()
    start = _call(name, iterator, byref(size), result=POINTER(ctypes.c_char))
    return start[: size.value]


@contextlib.contextmanager
def _open(node, store):
    assert node.process is None, f"{node.name} is running"
    names = _COLUMNS[store]
    options = _call("options_create")
    handles = (c_void_p * len(names))()
    db = _checked(
        "open_column_families",
        options,
        bytes(node.data_dir / store),
        len(names),
        (c_char_p * len(names))(*names),
        (c_void_p * len(names))(*[options] * len(names)),
        handles,
    )
    try:
        yield db, dict(zip(names, map(c_void_p, handles), strict=True))
    finally:
        for handle in handles:
            _call("column_family_handle_destroy", c_void_p(handle))
        _call("close", db)


def change_rows(node, group_id, change, store="state", column=b"default"):
    """Gives each row of the group the value `change(key, value)`, without the id in its key."""
    prefix = group_id.to_bytes(8, "big")
    changed = {}
    with _open(node, store) as (db, columns):
        rows = _call("create_iterator_cf", db, _call("readoptions_create"), columns[column])
        _call("iter_seek", rows, prefix, c_size_t(len(prefix)))
        while _call("iter_valid", rows, result=ctypes.c_bool):
            key, value = _read("iter_key", rows), _read("iter_value", rows)
            if key.startswith(prefix) and (new := change(key[len(prefix) :], value)) != value:
                changed[key] = new
            _call("iter_next", rows)
        _call("iter_destroy", rows)
        for key, value in changed.items():
            row = key, c_size_t(len(key)), value, c_size_t(len(value))
            _checked("put_cf", db, _call("writeoptions_create"), columns[column], *row)
        # A node reads no write-ahead log of its state.
        _checked("flush_cf", db, _call("flushoptions_create"), columns[column])
    assert changed, "no row was changed"


def replace_bytes(node, group_id, old, new, **where):
    change_rows(node, group_id, lambda _, value: value.replace(old, new), **where)
