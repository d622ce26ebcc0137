"""The convex problem of one rebalance, solved by Newton's method on its dual."""

from pyg_stock.allocation.solver.problem import (
    PENALTIES,
    Limit,
    Measures,
    Problem,
    Rank,
    Solution,
    solve,
)

__all__ = ["PENALTIES", "Limit", "Measures", "Problem", "Rank", "Solution", "solve"]
