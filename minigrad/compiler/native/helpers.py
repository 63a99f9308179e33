"""Other cores take parts of a large kernel. No result depends on who has done a part.

The caller takes parts too, and so never waits for a helper that has not started.
"""

import ctypes
import os
import threading
from typing import Any

HELP = -1  # in place of the step to go on from
_MOST = 8
_BOARD = (ctypes.c_int64 * 8)()
_threads: list[threading.Thread] = []
if hasattr(os, "register_at_fork"):  # another thread may be using the board
    os.register_at_fork(after_in_child=lambda: ctypes.memset(_BOARD, 0, ctypes.sizeof(_BOARD)))

# A board holds a lock, the parts left, the parts done, faults, a function and its argument.
TEXT = f"""
define internal void @take(ptr %board) #0 {{
  %left = getelementptr i64, ptr %board, i64 1
  br label %next
next:
  %ticket = atomicrmw sub ptr %left, i64 1 seq_cst
  %has = icmp sgt i64 %ticket, 0
  br i1 %has, label %work, label %end
work:
  %done = getelementptr i64, ptr %board, i64 2
  %faults = getelementptr i64, ptr %board, i64 3
  %at.job = getelementptr i64, ptr %board, i64 4
  %at.list = getelementptr i64, ptr %board, i64 5
  %job = load ptr, ptr %at.job
  %list = load ptr, ptr %at.list
  %part = sub i64 %ticket, 1
  %found = call i64 %job(ptr %list, i64 %part)
  atomicrmw or ptr %faults, i64 %found seq_cst
  atomicrmw add ptr %done, i64 1 seq_cst
  br label %next
end:
  ret void
}}
define internal i64 @share(ptr %job, ptr %list, i64 %parts) #0 {{
  %own = alloca [8 x i64]
  %common = inttoptr i64 {ctypes.addressof(_BOARD)} to ptr
  %was.taken = atomicrmw xchg ptr %common, i64 1 seq_cst
  %is.free = icmp eq i64 %was.taken, 0
  %board = select i1 %is.free, ptr %common, ptr %own
  %left = getelementptr i64, ptr %board, i64 1
  %done = getelementptr i64, ptr %board, i64 2
  %faults = getelementptr i64, ptr %board, i64 3
  %at.job = getelementptr i64, ptr %board, i64 4
  %at.list = getelementptr i64, ptr %board, i64 5
  store i64 0, ptr %done
  store i64 0, ptr %faults
  store ptr %job, ptr %at.job
  store ptr %list, ptr %at.list
  store atomic i64 %parts, ptr %left seq_cst, align 8
  call void @take(ptr %board)
  br label %wait
wait:
  %count = load atomic i64, ptr %done seq_cst, align 8
  %all = icmp eq i64 %count, %parts
  br i1 %all, label %end, label %wait
end:
  %found = load i64, ptr %faults
  store atomic i64 0, ptr %board seq_cst, align 8
  ret i64 %found
}}
define internal void @help() #0 {{
start:
  %board = inttoptr i64 {ctypes.addressof(_BOARD)} to ptr
  %left = getelementptr i64, ptr %board, i64 1
  br label %look
look:
  %idle = phi i64 [0, %start], [0, %work], [%longer, %rest]
  %count = load atomic i64, ptr %left seq_cst, align 8
  %has = icmp sgt i64 %count, 0
  br i1 %has, label %work, label %rest
work:
  call void @take(ptr %board)
  br label %look
rest:
  %longer = add i64 %idle, 1
  %stays = icmp ult i64 %longer, 4000000 ; about a millisecond
  br i1 %stays, label %look, label %end
end:
  ret void
}}"""


def _cores() -> int:
    """Count them as BLAS does, so that the workers of a pool keep to one each."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(int(asked) if asked.isdecimal() else _MOST, allowed or 1, _MOST)


def helped(call: Any, table: list[Any], at: int) -> Any:
    """Make the call, beside threads that leave as soon as there is nothing to take."""
    if not (_threads and _threads[0].is_alive()):
        threads = [threading.Thread(target=call, args=([], HELP)) for _ in range(_cores() - 1)]
        for thread in threads:
            thread.start()
        _threads[:] = threads
    return call(table, at)
