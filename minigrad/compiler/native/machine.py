"""The host's processor, and LLVM's compiler for it."""

import ctypes
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import Any

from minigrad.extras import extra

with extra("native", "llvmlite"):
    from llvmlite import binding as llvm

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()
_FEATURES = llvm.get_host_cpu_features()
REGISTER_BYTES = 64 if _FEATURES.get("avx512f") else 32 if _FEATURES.get("avx") else 16
REGISTERS = 32 if REGISTER_BYTES == 64 or _FEATURES.get("neon") else 16
_SIGNATURE = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.py_object, ctypes.c_int64)


@lru_cache(32)
def compiled(text: str) -> Any:
    """Return the module's `run(table, at)` as a function that releases the GIL."""
    main = threading.main_thread()
    if threading.current_thread() is not main or not main.is_alive():
        return _compiled(text)
    pool = ThreadPoolExecutor(1)  # LLVM may take seconds, in which it would hold up a Ctrl-C
    work = pool.submit(_compiled, text)
    try:
        return work.result()
    finally:
        pool.shutdown(wait=work.done())


def _compiled(text: str) -> Any:
    target = llvm.Target.from_default_triple()
    machine = target.create_target_machine(
        llvm.get_host_cpu_name(), _FEATURES.flatten(), 1, jit=True
    )
    context = llvm.create_context()
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(text, context), machine)
    engine.finalize_object()
    function: Any = _SIGNATURE(engine.get_function_address("run"))
    # The collector would free the two in any order, and the engine still reads its context.
    weakref.finalize(function, _close, engine, context).atexit = False
    return function


def _close(engine: Any, context: Any) -> None:
    engine.close()
    context.close()
