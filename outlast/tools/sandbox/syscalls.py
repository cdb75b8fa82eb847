"""A seccomp filter for the few system calls that reach past a sandbox's namespaces."""

import errno
import struct
from typing import NamedTuple

ARCHITECTURES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}
"""As the kernel names each to a filter."""


class _Refusal(NamedTuple):
    x86_64: int
    aarch64: int
    only_if: tuple[int, int] | None = None
    """An argument's index, and its value."""


_AF_VSOCK = 40
_REFUSED = {
    # Whoever took over the first process could keep the sandbox from dying with its command.
    "ptrace": _Refusal(101, 117, only_if=(1, 1)),
    "process_vm_writev": _Refusal(311, 271, only_if=(0, 1)),
    # The kernel's keyring is the worker's own.
    "add_key": _Refusal(248, 217),
    "request_key": _Refusal(249, 218),
    "keyctl": _Refusal(250, 219),
    # Such a socket reaches a virtual machine's host from any network namespace. io_uring can open one too.
    "socket": _Refusal(41, 198, only_if=(0, _AF_VSOCK)),
    "io_uring_setup": _Refusal(425, 425),
}

# From linux/filter.h and linux/seccomp.h.
_LOAD, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x15, 0x35, 0x06
_NUMBER_AT, _ARCHITECTURE_AT, _ARGUMENTS_AT = 0, 4, 16
_ALLOW, _FAIL = 0x7FFF0000, 0x00050000 | errno.ENOSYS
_FIRST_OF_X32 = 0x40000000


def program(architecture: str) -> bytes:
    """Each refused call fails as on a kernel that lacks it, which programs are ready for."""
    fail = _step(_RETURN, _FAIL)
    # A 32-bit call has another number, and so would get past the rest.
    steps = [_step(_LOAD, _ARCHITECTURE_AT), _step(_IF_EQUAL, ARCHITECTURES[architecture], skip=1), fail]
    steps += [_step(_LOAD, _NUMBER_AT), _step(_IF_AT_LEAST, _FIRST_OF_X32, else_skip=1), fail]
    for refusal in _REFUSED.values():
        then = [fail]
        if refusal.only_if:
            index, value = refusal.only_if
            then = [_step(_LOAD, _ARGUMENTS_AT + 8 * index), _step(_IF_EQUAL, value, else_skip=1), fail]
        number = getattr(refusal, architecture)
        steps += [_step(_LOAD, _NUMBER_AT), _step(_IF_EQUAL, number, else_skip=len(then)), *then]
    return b"".join((*steps, _step(_RETURN, _ALLOW)))


def _step(code: int, value: int, skip: int = 0, else_skip: int = 0) -> bytes:
    return struct.pack("=HBBI", code, skip, else_skip, value)
