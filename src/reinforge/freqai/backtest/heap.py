"""Having the C library reuse a backtest's freed memory.

Each pair's features and their check make and free several large frames. glibc would hand that
memory back each time, and getting it again page by page takes a tenth of a short backtest.
"""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_MOST_KEPT, _LARGEST_REUSED = 2**28, 2**25  # bytes. glibc allows no more for the second


def keep_freed_memory() -> None:
    """It lasts as long as the process."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_TRIM_THRESHOLD, _MOST_KEPT)
        libc.mallopt(_M_MMAP_THRESHOLD, _LARGEST_REUSED)
