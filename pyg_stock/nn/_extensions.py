"""Sparse sums by torch-sparse and torch-scatter, the optional extra ``[sparse]``.

Both beat plain gather and scatter, so they serve on a GPU. The CPU kernels beat
them both (see ``benchmarks/sparse_vs_dense.py``).
"""

import torch
import torch_geometric.typing
from torch import Tensor
from torch_geometric.index import index2ptr
from torch_geometric.typing import SparseTensor, torch_scatter


def extensions_serve(x: Tensor) -> bool:
    """Whether both are installed and built for the device of ``x``."""
    installed = (
        torch_geometric.typing.WITH_TORCH_SPARSE and torch_geometric.typing.WITH_TORCH_SCATTER
    )
    if not installed:
        return False
    builds = torch.ops.torch_sparse, torch.ops.torch_scatter
    return x.is_cpu or (x.is_cuda and all(build.cuda_version() > 0 for build in builds))


def extension_sum(
    x: Tensor, weight: Tensor, source: Tensor, target: Tensor, num_targets: int
) -> Tensor:
    """The sums of ``weight[..., p] * x[..., source[p], :]`` for each value of ``target``."""
    target, order = target.sort(stable=True)
    source, weight = source[order], weight.index_select(-1, order)
    if weight.dim() == 1:
        size = num_targets, x.size(-2)
        matrix = SparseTensor(
            row=target, col=source, value=weight, sparse_sizes=size, is_sorted=True, trust_data=True
        )
        return matrix.matmul(x)
    messages = weight.unsqueeze(-1) * x.index_select(-2, source)
    pointer = index2ptr(target, num_targets).expand(*messages.shape[:-2], -1)
    return torch_scatter.segment_csr(messages, pointer)
