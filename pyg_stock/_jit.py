"""How the CPU kernels are compiled."""

from collections.abc import Callable
from functools import partial
from typing import Any

from numba import njit


def jit(*signature: Any, **options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Numba's ``njit``, without the interpreter's lock, and kept on disk if that is possible.

    Numba recompiles a kernel when its own file changes, but not when one that it calls does.
    """
    compiler = partial(njit, *signature, nogil=True, **options)

    def decorate(function: Callable[..., Any]) -> Any:
        try:
            return compiler(cache=True)(function)
        except RuntimeError:  # Neither the package nor the home is writable, as in some containers.
            return compiler()(function)

    return decorate
