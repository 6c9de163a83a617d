"""Run a compiled loop without numba, which takes half a second to import and more to compile.

A loop's machine code is kept on disk, and llvmlite alone links it. Where there is none yet, another
process compiles it, while this one goes on with the portable form. A thread could not: compiling
holds the GIL.
"""

import ast
import ctypes
import functools
import hashlib
import os
import struct
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TypeAlias

import llvmlite
import numpy as np
from llvmlite import binding

from mahalo.rows.kernels import account
from mahalo.rows.kernels.compiled.memory import FEATURES

# The arguments' types, in order: a tuple's length and then its items; "d" for a float and "q" for a
# whole number; for an array, its cells' type, its dimensions and whether it is contiguous.
Kinds: TypeAlias = tuple[object, ...]

_KERNELS = Path(__file__).parents[1]
_DIGEST_BYTES = 32
# numba's own convention: a status, from the addresses of the result, an error and the argument.
_ENTRY = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_char_p)
_Word = ctypes.c_int64 * 1
_IN_ANOTHER_PROCESS = (
    f"import sys; sys.path[:] = sys.argv[3:]; import {__name__} as loop; loop.main(*sys.argv[1:3])"
)


class Linked(NamedTuple):
    name: str
    entry: Callable[..., int]
    frame: struct.Struct
    engine: object  # It owns the code's memory.

    def run(self, *words: object) -> bool:
        """Each word is a number, or the `id` of an array. Nothing checks their kinds."""
        result = _Word()  # After an error, it points to that.
        if self.entry(result, result, self.frame.pack(*words)):
            raise RuntimeError(f"The compiled loop {self.name} failed.")
        return bool(result[0])


class Loop:
    """The function `name` in the package `loops`. A call gives the truth of its result.

    It raises `NotCompiled`, having changed nothing, until there is code for such arguments. One
    that `waits` is compiled on the spot instead.
    """

    def __init__(self, name: str, waits: bool = False) -> None:
        self._name, self._waits = name, waits
        self._linked: dict[Kinds, Linked] = {}

    def __call__(self, *arguments: object) -> bool:
        words: list[object] = []
        return self.linked(arguments, words).run(*words)

    def linked(self, arguments: tuple[object, ...], words: list[object]) -> Linked:
        """The code for such arguments, which are added to `words` as it takes them."""
        kinds: list[object] = []
        _flatten(arguments, kinds, words)
        return self._linked.get(key := tuple(kinds)) or self._link(key)

    def _link(self, kinds: Kinds) -> Linked:
        with _lock:
            if kinds not in self._linked:
                symbol, _, code = _code(self._name, kinds, self._waits).partition(b"\0")
                binding.initialize_native_target()
                binding.initialize_native_asmprinter()
                target = binding.Target.from_triple(binding.get_process_triple())
                machine = target.create_target_machine(jit=True)
                engine = binding.create_mcjit_compiler(binding.parse_assembly(""), machine)
                engine.add_object_file(binding.ObjectFileRef.from_data(code))
                engine.finalize_object()
                words = ("d" if kind == "d" else "q" for kind in kinds if not isinstance(kind, int))
                entry = _ENTRY(engine.get_function_address(symbol.decode()))
                self._linked[kinds] = Linked(
                    self._name, entry, struct.Struct("".join(words)), engine
                )
            return self._linked[kinds]


def _flatten(values: tuple[object, ...], kinds: list[object], words: list[object]) -> None:
    kinds.append(len(values))
    for value in values:
        if isinstance(value, np.ndarray):
            kinds.append((value.dtype.char, value.ndim, value.flags.c_contiguous))
            words.append(id(value))
        elif isinstance(value, tuple):
            _flatten(value, kinds, words)
        else:
            kinds.append("d" if isinstance(value, float) else "q")
            words.append(value)


_lock = threading.Lock()
# What other processes were asked to compile: the code, or nothing until they have.
_ordered: dict[tuple[str, Kinds], bytes] = {}


def _start_afresh() -> None:
    """A forked child has none of the threads that wait for code, or hold the lock."""
    global _lock, _ordered
    _lock, _ordered = threading.Lock(), {}


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)


def _code(name: str, kinds: Kinds, waits: bool) -> bytes:
    code = _ordered[name, kinds] if (name, kinds) in _ordered else _read(name, kinds)
    if code:
        return code
    if waits or account.waits:
        return _checked(_compile(name, kinds))
    # Code that cannot be kept has only this process to repay it.
    if (name, kinds) not in _ordered and (account.repays_compiling() or _can_keep()):
        _ordered[name, kinds] = b""
        threading.Thread(target=_order, args=(name, kinds), daemon=True).start()
    raise account.NotCompiled


def _order(name: str, kinds: Kinds) -> None:
    import subprocess

    # In a frozen or embedding program, this would start the program itself.
    if getattr(sys, "frozen", False) or not Path(sys.executable).name.lower().startswith("python"):
        return
    command = [sys.executable, "-c", _IN_ANOTHER_PROCESS, name, repr(kinds), *map(str, sys.path)]
    with suppress(OSError):
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
        _ordered[name, kinds] = _checked(done.stdout)


def main(name: str, kinds: str) -> None:
    """The job of the other process, which keeps the code even if the first has ended."""
    sys.stdout.buffer.write(_compile(name, ast.literal_eval(kinds)))


def _compile(name: str, kinds: Kinds) -> bytes:
    """The code with its digest, as it is also kept in the first folder that takes it."""
    from mahalo.rows.kernels.loops.build import machine_code

    code = machine_code(name, kinds)
    content = _digest(code) + code
    for folder in _folders():
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            (folder / _file_name(name, kinds)).write_bytes(content)
            break
    return content


def _read(name: str, kinds: Kinds) -> bytes:
    for folder in _folders():
        with suppress(OSError):
            if code := _checked((folder / _file_name(name, kinds)).read_bytes()):
                return code
    return b""


def _checked(content: bytes) -> bytes:
    """The code after a digest, or nothing if it is damaged or half written."""
    digest, code = content[:_DIGEST_BYTES], content[_DIGEST_BYTES:]
    return code if _digest(code) == digest else b""


def _digest(code: bytes) -> bytes:
    """It covers the source too, which the other process may find upgraded."""
    return hashlib.sha256(_fingerprint() + code).digest()


def _folders() -> list[Path]:
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(chosen, "mahalo")]
    caches = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))  # noqa: PTH111
    return [_KERNELS / "__pycache__", *[caches / "mahalo"] * caches.is_absolute()]


def _can_keep() -> bool:
    for folder in _folders():
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
    return any(os.access(folder, os.W_OK) for folder in _folders())


def _file_name(name: str, kinds: Kinds) -> str:
    return f"{name}-{hashlib.sha256(_fingerprint() + repr(kinds).encode()).hexdigest()[:32]}.o"


@functools.cache
def _fingerprint() -> bytes:
    """All else that the code depends on: its source, the linker, Python and the processor."""
    files = sorted(_KERNELS.glob("loops/*.py")) + sorted(_KERNELS.glob("compiled/*.py"))
    settings = [os.environ.get(f"NUMBA_{name}") for name in ("CPU_NAME", "ENABLE_AVX")]
    machine = binding.get_process_triple(), binding.get_host_cpu_name(), FEATURES
    facts = llvmlite.__version__, object.__basicsize__, machine, settings
    return hashlib.sha256(b"".join([repr(facts).encode(), *map(Path.read_bytes, files)])).digest()
