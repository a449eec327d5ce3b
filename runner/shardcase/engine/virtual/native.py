"""Every call that we make into MindSpore's C++ libraries, and the one C++ object that we build.

The wheels use the old libstdc++ ABI, in which a std::string is one pointer to its characters.
That ABI is part of each mangled name (`Ss`), so a build with another one lacks the symbols.
"""

import ctypes
from collections.abc import Callable, Sequence
from ctypes import CFUNCTYPE, POINTER, byref, c_bool, c_char_p, c_size_t, c_uint, c_void_p, cast
from pathlib import Path
from typing import Any, Protocol

import mindspore as ms

from shardcase.engine.virtual.support import UnsupportedError, missing_from_build

_CORE = Path(ms.__file__).parent / "lib" / "libmindspore_core.so"
_COMMON = _CORE.with_name("libmindspore_common.so")
_alive: list[object] = []  # C++ keeps raw pointers to these


class Groups(Protocol):
    rank: int

    def create(self, group: str, ranks: Sequence[int]) -> None: ...

    def members(self, group: str) -> Sequence[int]:
        """Raises ValueError for a group that was never created."""


class Libraries:
    """Finds every symbol first, so that nothing is changed unless all of it can be."""

    def __init__(self) -> None:
        self._new_string = _symbol("libstdc++.so.6", "_ZNSsC1EPKcRKSaIcE")
        self._context = _symbol(_CORE, "_ZN9mindspore9MsContext13inst_context_E")
        self._set_soc = _symbol(_CORE, "_ZN9mindspore9MsContext22set_ascend_soc_versionERKSs")
        self._register_target = _symbol(
            _CORE, "_ZN9mindspore9MsContext16RegisterInitFuncERKSsPFvPS0_E"
        )
        self._register_manager = _symbol(
            _COMMON, "_ZN9mindspore11CommManager8RegisterERKSsRKSt10shared_ptrIS0_E"
        )
        self._register_manager.restype = c_bool
        self._strings: dict[str, c_void_p] = {}

    def register_target(self, target: str) -> None:
        """Make a device target known, through the hook that device plugins use."""
        # MindSpore asks dladdr where the hook lives, which a ctypes callback could not answer.
        harmless = cast(ctypes.CDLL(None).getpid, c_void_p)
        self._register_target(byref(self._string(target)), harmless)

    def set_soc(self, soc: str) -> None:
        context = cast(self._context, POINTER(c_void_p))[0]
        if not context:
            raise missing_from_build("it has no context object")
        self._set_soc(c_void_p(context), byref(self._string(soc)))

    def register_groups(self, target: str, backend: str, groups: Groups) -> None:
        """Answer the compiler's questions about groups.

        Without this, it assumes 2048 ranks in every group, and scales gradients by that number.
        """
        methods = _comm_manager_methods(groups)
        vtable = (c_void_p * len(methods))(*(cast(method, c_void_p) for method in methods))
        manager = (c_void_p * 2)(ctypes.addressof(vtable), self._string(backend).value)
        shared_ptr = (c_void_p * 2)(ctypes.addressof(manager), None)  # no owner: never freed
        _alive.extend([methods, vtable, manager, shared_ptr])
        if not self._register_manager(byref(self._string(target)), byref(shared_ptr)):
            raise UnsupportedError(f"a plugin already answers for the groups of {target}")

    def _string(self, text: str) -> c_void_p:
        if text not in self._strings:
            string = self._strings[text] = c_void_p()
            self._new_string(byref(string), text.encode(), byref(ctypes.c_char()))
        return self._strings[text]


class _ScopePointer(ctypes.Structure):
    """A std::shared_ptr<Scope>. A Scope starts with its name, which is one pointer.

    C++ returns it through memory. The padding makes ctypes expect that too.
    """

    _fields_ = (("scope", POINTER(c_char_p)), ("counts", c_void_p), ("padding", c_void_p))


def scope_reader() -> Callable[[], str]:
    """A function that returns the name of the scope that the parser is in."""
    manager = _symbol(_CORE, "_ZN9mindspore12ScopeManager11GetInstanceEv")
    manager.restype = c_void_p
    current = _symbol(_CORE, "_ZN9mindspore12ScopeManager15GetCurrentScopeEv")
    current.restype, current.argtypes = _ScopePointer, [c_void_p]
    return lambda: str(current(manager()).scope[0].decode(errors="replace"))


def reload_log_settings() -> None:
    """MindSpore reads its log variables when it is loaded. This makes it read them again."""
    _symbol(_CORE, "common_log_init")()


def start_sleeping_kernel_threads() -> None:
    """Starts the CPU's thread pool, at its smallest size. The process must not fork afterwards.

    Left to itself, the pool grows with the cores, and spins for seconds after each kernel.
    """
    initialize = _symbol(_CORE, "_ZN9mindspore8ActorMgr10InitializeEbmmmRKSt6vectorIiSaIiEE")
    manager = _symbol(_CORE, "_ZN9mindspore8ActorMgr8actorMgrE")
    actor_threads, all_threads, queue_size, no_cores = 1, 2, 8192, (c_void_p * 3)()
    initialize(manager, True, *map(c_size_t, (actor_threads, all_threads, queue_size)), no_cores)
    kernels = _CORE.parent / "plugin" / "libmindspore_ops_cpu.so"
    if ms.__version__.startswith("2.7"):
        kernels = _CORE.with_name("libmindspore_ms_backend.so")
    pool = _symbol(kernels, "_ZN9mindspore6kernel26GetActorMgrInnerThreadPoolEv")
    pool.restype = c_void_p
    _symbol(_CORE, "_ZN9mindspore10ThreadPool20SetSpinCountMinValueEv")(c_void_p(pool()))


def _symbol(library: Path | str, name: str) -> Any:
    try:
        return ctypes.CDLL(str(library))[name]
    except (OSError, AttributeError) as error:
        raise missing_from_build(error) from None


def _comm_manager_methods(groups: Groups) -> list[Any]:
    """The virtual functions of mindspore::CommManager, in the order of its header."""

    def create_group(_this: int, group: int, vector: int) -> bool:
        begin, end = cast(vector, POINTER(c_size_t))[:2]
        count = (end - begin) // ctypes.sizeof(c_uint)
        groups.create(_text(group), cast(begin, POINTER(c_uint))[:count])
        return True

    def query(answer: Callable[[Sequence[int]], int]) -> Any:
        def method(_this: int, group: int, out: Any) -> bool:
            try:
                out[0] = answer(groups.members(_text(group)))
            except ValueError:  # the compiler reports this; nobody would notice a wrong guess
                return False
            return True

        return CFUNCTYPE(c_bool, c_void_p, c_void_p, POINTER(c_uint))(method)

    destructor = CFUNCTYPE(None, c_void_p)(lambda _this: None)
    return [
        destructor,
        destructor,
        CFUNCTYPE(c_bool, c_void_p, c_void_p, c_void_p)(create_group),
        CFUNCTYPE(c_bool, c_void_p, c_void_p)(lambda _this, _group: True),
        query(lambda members: members.index(groups.rank)),
        query(len),
        CFUNCTYPE(c_uint, c_void_p)(lambda _this: groups.rank),
    ]


def _text(string: int) -> str:
    characters: bytes = cast(string, POINTER(c_char_p))[0]
    return characters.decode(errors="replace")
