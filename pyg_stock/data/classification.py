"""Telling a classification, such as industries, from the themes that a table mixes with it."""

import numpy as np

FINER = 1e-4
"""How much to prefer the finer of two classifications; small enough to decide nothing else."""


def partition_fit(stock: np.ndarray, group: np.ndarray, num_groups: int) -> np.ndarray:
    """For each group, about 1 if it is among groups that hold every stock just once, else about 0.

    These are the weights of the groups under which each stock's sum is closest to one.
    """
    from scipy import sparse  # Slow to import, and few markets need it.

    member = sparse.coo_array((np.ones(len(stock)), (stock, group)), (stock.max() + 1, num_groups))
    member = member.tocsr().sign()
    overlap = (member.T @ member).toarray()
    size = overlap.diagonal()
    penalty = FINER * size**2 / size.max() + (size == 0)
    return np.linalg.solve(overlap + np.diag(penalty), size).round(2)
