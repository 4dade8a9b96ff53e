"""TimeAttention and its switches against a plain transcription of their formulas, in values and gradients."""

import math

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from longcast.layers.block import Block
from longcast.layers.distance import bucket
from longcast.networks.timer_xl import kernels
from longcast.networks.timer_xl.attention import TimeAttention, TokenMask
from longcast.networks.timer_xl.distance import DistanceBias
from longcast.networks.timer_xl.spectral import TAPS, SpectralFilter

WIDTH, HEADS, SIZE = 16, 2, 8


@pytest.fixture(autouse=True)
def small_tiles(monkeypatch):
    for name, value in {"TILE_SCORES": 1, "FEWEST_QUERIES": 7, "BLOCK": 4, "RUNS": 2}.items():
        monkeypatch.setattr(kernels, name, value)
    kernels._runs.cache_clear()
    yield
    kernels._runs.cache_clear()


def attention(tokens, decay=False, relative=False, **others):
    torch.manual_seed(0)
    layer = TimeAttention(WIDTH, DistanceBias(HEADS, tokens, decay=decay, relative=relative), **others)
    if relative:
        torch.nn.init.normal_(layer.distance.table)
    return layer


def plain_bucket(distance):
    return distance if distance < 32 else 32 + (distance - 32) // 8 if distance < 128 else 44 + (distance - 128) // 32


def turned(vector, position):
    matrix = torch.eye(SIZE)
    for r in range(SIZE // 4):
        angle = position * 10_000 ** (-2 * r / (SIZE / 2))
        turn = [[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]]
        matrix[2 * r : 2 * r + 2, 2 * r : 2 * r + 2] = torch.tensor(turn)
    return vector @ matrix.T


def runs_read_by(query, pool):
    """Going back from the block before the query's, the runs double after every two, once they can be aligned."""
    edge = max(query // 4 * 4 - 4, 0) if pool else 0
    runs, length = [range(j, j + 1) for j in range(edge, query + 1)], 2
    while edge:
        taken = 0
        while edge and (taken < 2 or edge % (2 * length)):
            edge, taken = edge - length, taken + 1
            runs.append(range(edge, edge + length))
        length *= 2
    return runs


def plain(layer, x, dependency, padding, group_of=None):
    """`[N, T, D]`, a query at a time; and `[N, head, T, T]` weights. Equations 6 to 8, and the switches."""
    variables, tokens, _ = x.shape
    projected, distance = layer.project(x), layer.distance
    q, k, v = projected.view(variables, tokens, 3, HEADS, SIZE).unbind(2)
    q, k = (torch.stack([turned(y[:, i], i) for i in range(tokens)], 1) for y in (q, k))
    outputs, weights = torch.zeros(variables, tokens, HEADS, SIZE), torch.zeros(variables, HEADS, tokens, tokens)
    for m in range(variables):
        for i in range(padding, tokens):
            read = [(n, run) for n in range(variables) if dependency[m][n] for run in runs_read_by(i, layer.pool)]
            read, scores = [(n, run) for n, run in read if run[0] >= padding], []
            for n, run in read:
                u_or_v = 0.7 + layer.same_variable.flatten() * (m == n)
                score = ((q[m, i] * k[n, run].mean(0)).sum(-1) + u_or_v) / SIZE**0.5 + math.log(len(run))
                if distance.raw_rates is not None:
                    score = score - distance.raw_rates.exp().log1p() * (i - run[len(run) // 2])
                if distance.table is not None:
                    score = score + distance.table[:, plain_bucket(i - run[len(run) // 2])]
                scores.append(score)
            shares = torch.stack(scores).softmax(0)
            mixed = (shares[..., None] * torch.stack([v[n, run].mean(0) for n, run in read])).sum(0)
            for share, (_, run) in zip(shares.detach(), read, strict=True):
                weights[m, :, i, run] += share[:, None] / len(run)
            if group_of:
                others = [n for n in range(variables) if group_of[n] != group_of[m]]
                likeness = ((F.elu(q[m, i]) + 1) * (F.elu(k[others, padding : i + 1]) + 1)).sum(-1, keepdim=True)
                outside = (likeness * v[others, padding : i + 1]).sum((0, 1)) / likeness.sum((0, 1))
                mixed = torch.lerp(mixed, outside, layer.outside.sigmoid().view(-1, 1))
            outputs[m, i] = mixed * (layer.gate(projected[m, i]).sigmoid()[:, None] if layer.gate else 1)
    return layer.merge(outputs.flatten(2)), weights


def assert_alike(ours, theirs, inputs):
    torch.testing.assert_close(ours, theirs, atol=1e-5, rtol=1e-4)
    gradients = (torch.autograd.grad(y.square().sum(), inputs, materialize_grads=True) for y in (ours, theirs))
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)


ALL = {"decay": True, "relative": True, "gate": True}
SWITCHES = [{}, {"decay": True}, {"relative": True}, {"gate": True}, ALL, {"pool": True}, ALL | {"pool": True}]


@pytest.mark.parametrize("switches", SWITCHES, ids=lambda switches: "+".join(switches) or "none")
@pytest.mark.parametrize(
    ("dependency", "tokens", "padding"),
    [([[1]], 50, 0), ([[1]], 43, 5), ([[1, 1]] * 2, 18, 1), ([[1, 1, 1], [0, 1, 0], [0, 0, 1]], 5, 0)],
)
def test_values_gradients_and_weights(switches, dependency, tokens, padding):
    layer, x = attention(tokens, **switches), torch.randn(len(dependency), tokens, WIDTH, requires_grad=True)
    mask = TokenMask((torch.arange(tokens) < padding).expand(1, len(x), -1), torch.tensor(dependency).bool())
    expected, weights = plain(layer, x, dependency, padding)
    assert_alike(layer(x[None], mask)[0, :, padding:], expected[:, padding:], [x, *layer.parameters()])
    with torch.no_grad():
        torch.testing.assert_close(layer(x[None], mask, 3)[0], expected[:, -3:], atol=1e-5, rtol=1e-4)
        shown = layer.weights(x[None], mask, list(range(padding, tokens)))[0]
    torch.testing.assert_close(shown, weights[:, :, padding:])


def test_groups_read_their_own_in_full_and_the_others_by_linear_attention():
    layer, x, group_of = attention(6, grouped=True), torch.randn(6, 6, WIDTH, requires_grad=True), [0, 0, 1, 1, 2, 2]
    mask = TokenMask((torch.arange(6) < 1).expand(3, 2, -1), torch.ones(2, 2).bool(), n_groups=3)
    expected, _ = plain(layer, x, [[m == n for n in group_of] for m in group_of], 1, group_of)
    assert_alike(layer(x.view(3, 2, 6, WIDTH), mask).flatten(0, 1)[:, 1:], expected[:, 1:], [x, *layer.parameters()])


def test_buckets_and_the_size_of_their_table():
    assert bucket(torch.tensor([31, 39, 40, 127, 128, 160, 4095])).tolist() == [31, 32, 33, 43, 44, 45, 167]
    distance = DistanceBias(4, 4096, decay=True, relative=True)
    assert distance.table.shape == (4, 168)
    assert distance.rates[[0, -1]].tolist() == pytest.approx([0.1, 1 / 4096], rel=1e-3)


@given(st.integers(1, 3000))
def test_runs_cover_the_whole_past_once_and_their_count_grows_as_a_logarithm(tokens):
    _, starts, lengths = kernels._runs(tokens)
    for block in {0, len(starts) // 2, len(starts) - 1}:
        covered = [j for start, n in zip(starts[block], lengths[block], strict=True) for j in range(start, start + n)]
        assert covered == list(range(min(4 * block + 4, tokens)))
    assert starts.shape[1] <= 8 + 3 * math.log2(tokens)


def test_training_keeps_no_square_matrix():
    layer, x, kept = attention(256, **ALL), torch.randn(1, 1, 256, WIDTH), []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: kept.append(t.untyped_storage().nbytes()), lambda t: t):
        layer(x, TokenMask(torch.zeros(1, 1, 256).bool(), torch.ones(1, 1).bool()))
    assert max(kept) == 256 * 3 * WIDTH * 4


def test_the_spectral_filter_is_a_causal_convolution_with_the_response_of_its_spectrum():
    layer, x = SpectralFilter(3), torch.randn(2, 40, 3, requires_grad=True)
    torch.testing.assert_close(layer(x), x)
    torch.nn.init.normal_(layer.change)
    angles = 2 * math.pi * torch.arange(TAPS)[:, None] * torch.arange(TAPS // 2 + 1) / TAPS
    twice = torch.tensor([1, *[2] * (TAPS // 2 - 1), 1])
    real, imaginary = (part[:, None] for part in layer.change.unbind(-1))
    response = (twice * ((1 + real) * angles.cos() - imaginary * angles.sin())).sum(-1) / TAPS
    expected = [sum(response[:, lag] * x[:, t - lag] for lag in range(min(t + 1, TAPS))) for t in range(40)]
    assert_alike(layer(x), torch.stack(expected, 1), [x, layer.change])


def test_layer_scale_multiplies_each_branch():
    block, x = Block(torch.nn.Linear(4, 4), 4, 8, 0.0, layer_scale=True), torch.randn(2, 5, 4, requires_grad=True)
    assert block.scales.unique().item() == pytest.approx(1e-4)
    torch.nn.init.normal_(block.scales)
    middle = x + block.scales[0] * block.attention(block.norm1(x))
    assert_alike(block(x), middle + block.scales[1] * block.feedforward(block.norm2(middle)), [x, *block.parameters()])
