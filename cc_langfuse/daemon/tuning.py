"""Suits the process to several threads that pass megabytes around."""

from __future__ import annotations

import ctypes
import sys

# How long a busy thread may keep the others waiting. SQLite gives way at every row, so Python's own 5 ms add up.
SWITCH_INTERVAL_S = 0.0005
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8


def tune_process() -> None:
    sys.setswitchinterval(SWITCH_INTERVAL_S)
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        # glibc would give each thread a heap of its own, and each would keep what a request once took.
        mallopt(M_ARENA_MAX, 1)
        # It would also hand each buffer back to the kernel, and fault its pages in again for the next.
        mallopt(M_MMAP_THRESHOLD, 4 << 20)
        mallopt(M_TRIM_THRESHOLD, 8 << 20)
