"""Each graph layer beside other routes to the same result, for ``sparse_vs_dense.py``.

The peers sort their pairs beforehand where the hypergraph is fixed; the layers prepare nothing.
"""

import copy
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import leaky_relu, pad
from torch_geometric.index import index2ptr
from torch_geometric.nn import HypergraphConv
from torch_geometric.typing import (
    WITH_TORCH_SCATTER,
    WITH_TORCH_SPARSE,
    SparseTensor,
    torch_scatter,
)
from torch_geometric.utils import scatter, softmax

from pyg_stock.nn import HiddenBetaConv, PriorBetaConv, TemporalHypergraphConv
from pyg_stock.nn.functional import sinusoidal_encoding

OURS, LITERAL, THIN, PYG = "pyg_stock", "dense formula", "thin matmuls", "HypergraphConv"
PLAIN = "ours, fuse=False"
WIDTH, INDUSTRIES = 32, 113
MOST_ENTRIES = 2**25
"""A route is left out once one of its arrays would hold more entries than this."""

Route = Callable[[Tensor], Tensor]
Case = tuple[Tensor, dict[str, Route]]

# Ways to add up weighted rows of x into `size` targets. Pairs come sorted by target.


def gather_scatter(x: Tensor, source: Tensor, target: Tensor, weight: Tensor, size: int) -> Tensor:
    return scatter(weight.unsqueeze(-1) * x.index_select(0, source), target, 0, size)


def native_sparse(x: Tensor, source: Tensor, target: Tensor, weight: Tensor, size: int) -> Tensor:
    pointer, shape = index2ptr(target, size), (size, len(x))
    matrix = torch.sparse_csr_tensor(pointer, source, weight, shape, check_invariants=False)
    return torch.sparse.mm(matrix, x, "sum") if x.is_cpu else torch.sparse.mm(matrix, x)


def segment_sums(x: Tensor, source: Tensor, target: Tensor, weight: Tensor, size: int) -> Tensor:
    messages = weight.unsqueeze(-1) * x.index_select(0, source)
    return torch_scatter.segment_csr(messages, index2ptr(target, size))


def sparse_tensor(x: Tensor, source: Tensor, target: Tensor, weight: Tensor, size: int) -> Tensor:
    known = {"sparse_sizes": (size, len(x)), "is_sorted": True, "trust_data": True}
    return SparseTensor(row=target, col=source, value=weight, **known).matmul(x)


ROW_SUMS = {"gather, scatter": gather_scatter}
ROW_SUMS |= {"torch-scatter": segment_sums} if WITH_TORCH_SCATTER else {}
SUMS = ROW_SUMS | {"native sparse": native_sparse}
SUMS |= {"torch-sparse": sparse_tensor} if WITH_TORCH_SPARSE else {}
ROUTES = OURS, LITERAL, THIN, *SUMS, PYG, PLAIN

# FactorGCL's operator for an incidence without negative entries, in which no stock is alone.


def literal(conv: Any, x: Tensor, beta: Tensor) -> Tensor:
    scaled = beta * beta.sum(1, keepdim=True).rsqrt()
    return ((scaled / beta.sum(0).clamp(min=1e-9)) @ scaled.t()) @ conv.lin(x)


def thin(conv: Any, x: Tensor, beta: Tensor) -> Tensor:
    scaled = beta * beta.sum(1, keepdim=True).rsqrt()
    return scaled @ conv.lin(scaled.t() @ x / beta.sum(0).clamp(min=1e-9).unsqueeze(1))


def sparse(add: Any, conv: Any, x: Tensor, pairs: Any, weight: Tensor, edges: int) -> Tensor:
    stock, edge, order = pairs
    scaled = weight * scatter(weight, stock, 0, len(x)).rsqrt()[stock]
    e = add(x, stock[order], edge[order], scaled[order], edges)
    e = e / scatter(weight, edge, 0, edges).clamp(min=1e-9).unsqueeze(1)
    return add(conv.lin(e), edge, stock, scaled, len(x))


def pairs_of(edge: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Stocks, hyperedges and the order by hyperedge, from each stock's hyperedges [N, k]."""
    stock = torch.arange(edge.numel(), device=edge.device) // edge.size(1)
    return stock, edge.flatten(), edge.flatten().argsort(stable=True)


def unfused(conv: Any, index: Tensor, edges: int) -> Route:
    """The layer on the route that overrides, hooks and explainers get."""
    twin = copy.deepcopy(conv)
    twin.fuse = False
    return lambda x: twin(x, index, num_edges=edges)


def fixed_case(conv: Any, stocks: int, edges: int, each: int, device: str) -> Case:
    """Each stock is in ``each`` random hyperedges."""
    conv, own = conv.to(device), torch.rand(stocks, edges, device=device).topk(each).indices
    pairs, beta = pairs_of(own.sort().values), torch.zeros(stocks, edges, device=device)
    index, ones = torch.stack(pairs[:2]), torch.ones(own.numel(), device=device)
    beta.scatter_(1, own, 1)
    pyg = HypergraphConv(WIDTH, WIDTH, bias=False).to(device)
    pyg.lin.weight = conv.lin.weight
    peers: dict[str, Route] = {THIN: lambda x: thin(conv, x, beta)}
    if stocks**2 <= MOST_ENTRIES:
        peers[LITERAL] = lambda x: literal(conv, x, beta)
    for name, add in SUMS.items():
        peers[name] = partial(sparse, add, conv, pairs=pairs, weight=ones, edges=edges)
    # It normalises on one side only, which is the same where all stocks have the same degree.
    peers[PYG] = lambda x: pyg(x, index, num_edges=edges)
    if isinstance(conv, PriorBetaConv):
        peers = {name: lambda x, peer=peer: leaky_relu(peer(x)) for name, peer in peers.items()}
    routes = {OURS: lambda x: conv(x, index, num_edges=edges), **peers}
    routes[PLAIN] = unfused(conv, index, edges)
    return torch.randn(stocks, WIDTH, device=device), routes


def hidden_case(stocks: int, factors: int, top_k: int | None, device: str) -> Case:
    conv = HiddenBetaConv(WIDTH, WIDTH, factors, top_k).to(device)
    all_pairs = pairs_of(torch.arange(factors, device=device).expand(stocks, -1))

    def dense_route(operator: Any, x: Tensor) -> Tensor:
        logits = x @ conv.prototypes.t()
        if top_k is None:
            return leaky_relu(operator(conv, x, logits.sigmoid()))
        best, edge = logits.topk(top_k)
        beta = torch.zeros_like(logits).scatter(1, edge, best.sigmoid())
        return leaky_relu(operator(conv, x, beta))

    def sparse_route(add: Any, x: Tensor) -> Tensor:
        logits, pairs = x @ conv.prototypes.t(), all_pairs
        if top_k is not None:
            edge = logits.topk(top_k).indices.sort().values
            logits, pairs = logits.gather(1, edge), pairs_of(edge)
        return leaky_relu(sparse(add, conv, x, pairs, logits.sigmoid().flatten(), factors))

    routes: dict[str, Route] = {OURS: conv, THIN: partial(dense_route, thin)}
    if stocks**2 <= MOST_ENTRIES:
        routes[LITERAL] = partial(dense_route, literal)
    if stocks * (top_k or factors) * WIDTH <= MOST_ENTRIES:
        routes |= {name: partial(sparse_route, add) for name, add in SUMS.items()}
    return torch.randn(stocks, WIDTH, device=device), routes


def attend_in_full(layer: Any, e: Tensor) -> Tensor:
    """The last row of self-attention in each window of ``e`` [E, T, heads, width]."""
    window, width = layer.window, e.size(-1)
    steps = torch.arange(window, device=e.device)
    values = pad(e, (0, 0, 0, 0, window - 1, 0)).unfold(1, window, 1).mT
    values = values + sinusoidal_encoding(steps, width)
    scores = layer.lin_query(values) @ layer.lin_key(values).mT / math.sqrt(width)
    too_early = torch.arange(e.size(1), device=e.device).view(-1, 1, 1, 1) + steps < window - 1
    return (scores.masked_fill(too_early, -math.inf).softmax(-1) @ values)[..., -1, :]


def temporal_case(stocks: int, days: int, device: str) -> Case:
    conv = TemporalHypergraphConv(WIDTH, 16).to(device)
    industry = torch.randperm(stocks, device=device).remainder(INDUSTRIES).unsqueeze(1)
    stock, edge, order = pairs_of(industry)
    member = industry == torch.arange(INDUSTRIES, device=device)
    count = member.sum(0).view(-1, 1, 1, 1)

    def halves(att: Tensor, z: Tensor, e: Tensor) -> tuple[Tensor, Tensor]:
        return (z * att[:, :16]).sum(-1), (e * att[:, 16:]).sum(-1)

    def dense_route(x: Tensor) -> Tensor:
        def attention(att: Tensor, e: Tensor, axis: int) -> Tensor:
            own, other = halves(att, z, e)
            scores = leaky_relu(own.unsqueeze(1) + other)
            return scores.masked_fill(~member[..., None, None], -math.inf).softmax(axis)

        z = conv.lin(x.transpose(0, 1)).unflatten(-1, (conv.heads, -1))
        mean = torch.einsum("ne,nthf->ethf", member.float(), z) / count
        e = leaky_relu(torch.einsum("neth,nthf->ethf", attention(conv.att_stock, mean, 0), z))
        f = attend_in_full(conv.temporal, e)
        out = torch.einsum("neth,ethf->tnhf", attention(conv.att_edge, f, 1), f)
        return leaky_relu(out).mean(2)

    def sparse_route(add: Any, x: Tensor) -> Tensor:
        def attention(att: Tensor, e: Tensor, group: Tensor, size: int) -> Tensor:
            own, other = halves(att, z, e)
            return softmax(leaky_relu(own[stock] + other[edge]), group, num_nodes=size)

        z = conv.lin(x.transpose(0, 1)).unflatten(-1, (conv.heads, -1))
        alpha = attention(conv.att_stock, scatter(z, edge, reduce="mean"), edge, INDUSTRIES)
        e = leaky_relu(add(z, stock[order], edge[order], alpha[order], INDUSTRIES))
        f = attend_in_full(conv.temporal, e)
        out = add(f, edge, stock, attention(conv.att_edge, f, stock, stocks), stocks)
        return leaky_relu(out).mean(2).transpose(0, 1)

    index = torch.stack([stock, edge])
    routes: dict[str, Route] = {OURS: lambda x: conv(x, index, num_edges=INDUSTRIES)}
    if stocks * INDUSTRIES * days * conv.heads <= MOST_ENTRIES:
        routes[LITERAL] = dense_route
    if stocks * days * conv.lin.out_channels <= MOST_ENTRIES:
        routes |= {name: partial(sparse_route, add) for name, add in ROW_SUMS.items()}
    if stocks * days * conv.heads * WIDTH <= MOST_ENTRIES:
        routes[PLAIN] = unfused(conv, index, INDUSTRIES)
    return torch.randn(days, stocks, WIDTH, device=device), routes
