"""The C interface of generated code. An object file defines three functions:

    int32_t prepare(const msir_host *, void *const *weights, void *packed);
    int64_t workspace_bytes(const int64_t *dims);
    int32_t run(const msir_host *, const void *packed, void *workspace, void *const *buffers,
                int64_t *dims);

`buffers` has the address of each argument and then of each result, all in row-major order, and
`weights` of those arguments that the manifest lists as such. `packed` is a table with the address
of each of the manifest's packs. `prepare` fills the packs whose entries are not null, and `run`
only reads them, so calls can share them. Each call that runs at the same time has a `workspace`
of its own. `dims` has the value of each of the manifest's symbols, and one spare entry. `run` sets
those that come from data, and fills the start of a result that has such an extent.
"""

from ctypes import CFUNCTYPE, Structure, c_int32, c_int64, c_void_p
from enum import IntEnum

PREPARE, WORKSPACE_BYTES, RUN = "msir_prepare", "msir_workspace_bytes", "msir_run"

Prepare = CFUNCTYPE(c_int32, c_void_p, c_void_p, c_void_p)
WorkspaceBytes = CFUNCTYPE(c_int64, c_void_p)
Run = CFUNCTYPE(c_int32, c_void_p, c_void_p, c_void_p, c_void_p, c_void_p)
Allocate = CFUNCTYPE(c_void_p, c_void_p, c_void_p, c_int64)
Callback = CFUNCTYPE(c_int32, c_void_p)

DEEPEST_CALL = 10_000


class Status(IntEnum):
    """What `prepare`, `run` and the host's callbacks return."""

    OK = 0
    STOPPED = 1
    """A callback of the host asked for the call to end."""
    OUT_OF_MEMORY = 2
    TOO_DEEP = 3
    OUT_OF_RANGE = 4
    """An extent from data left its range. The spare entry of `dims` has its position."""


class Host(Structure):
    """`msir_host`: all that generated code asks of its surroundings, beside the C library.

    int64_t threads;
    void (*parallel_for)(const msir_host *, msir_kernel *, void *const *buffers, int64_t count);
    void *(*allocate)(const msir_host *, void *old, int64_t bytes);
    int32_t (*message)(const msir_message *);
    int32_t (*poll)(const msir_host *);
    void *pool;

    A kernel is `void (void *const *buffers, int64_t first, int64_t end, int64_t thread)`.
    `parallel_for` covers the iterations below `count` with such calls, and gives each that runs
    at the same time another `thread` below `threads`. `allocate` is `realloc`, and frees for a size
    of 0. `poll` lets the host stop a long call. Only the thread that called `run` calls back.
    `pool` is the state of `parallel_for`.
    """

    _fields_ = (
        ("threads", c_int64),
        ("parallel_for", c_void_p),
        ("allocate", c_void_p),
        ("message", Callback),
        ("poll", Callback),
        ("pool", c_void_p),
    )


class Message(Structure):
    """`msir_message`: which of the manifest's sites was reached, and the buffers that it shows."""

    _fields_ = (("host", c_void_p), ("site", c_int64), ("buffers", c_void_p))
