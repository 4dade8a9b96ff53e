"""Each kind of attention and of position, and each layer of the family, against a transcription of its formula."""

import math

import pytest
import torch
from torch.testing import assert_close

from longcast.layers.attention import Attention, Places, Trace
from longcast.layers.kinds import KINDS
from longcast.layers.kinds.low_rank import pseudo_inverse
from longcast.layers.positions import Positions
from longcast.networks.family.correlation import AutoCorrelation
from longcast.networks.family.decomposition import Decomposition
from longcast.networks.family.fourier import FourierAttention, FourierBlock
from longcast.networks.family.transformer import Distilling

T, D = 150, 8
CAUSAL = [name for name, kind in KINDS.items() if kind.can_be_causal]


def case(name, tokens=T, causal=False, padded=5):
    torch.manual_seed(0)
    q, k, v = (torch.randn(2, 2, tokens, D, requires_grad=True) for _ in range(3))
    padding = (torch.arange(tokens) < torch.tensor([[0], [padded]]))[:, None, :, None].float()
    return (KINDS.get(name) or AutoCorrelation)(tokens, D, causal=causal), q, k, v, padding


def softmax(q, k, allowed=True):
    return (q @ k.mT / D**0.5).masked_fill(~torch.as_tensor(allowed), -1e9).softmax(-1)


def pattern(name, kind, tokens):
    last = (tokens - 1) // 16

    def reads(i, j):
        if kind.causal and j > i:
            return False
        if name == "full" or j // 16 == 0 or (not kind.causal and {i // 16, j // 16} & {0, last}):
            return True
        if name == "window":
            return abs(i - j) <= 16
        random = [int(draw * (i // 16 if kind.causal else last + 1)) for draw in kind.draws[i // 16].tolist()]
        return abs(i // 16 - j // 16) <= 1 or j // 16 in random

    return torch.tensor([[reads(i, j) for j in range(tokens)] for i in range(tokens)])


def plain(name, kind, q, k, v, padding):
    real, tokens = padding == 0, q.shape[2]
    if name == "performer":
        asks, offers = (
            (x @ kind.directions.T - x.square().sum(-1, True) / 2).exp() for x in (q / D**0.25, k / D**0.25)
        )
        likeness = asks @ offers.mT * real.mT
        likeness = likeness.tril() if kind.causal else likeness
        return likeness / likeness.sum(-1, True).clamp(min=1e-20) @ v
    if name == "linformer":
        return softmax(q, kind.project @ (k * real)) @ kind.project @ (v * real)
    if name == "nystrom":
        count = min(32, tokens)
        runs = [slice(n * tokens // count, math.ceil((n + 1) * tokens / count)) for n in range(count)]
        q_marks, k_marks = (torch.stack([(x * real)[:, :, run].mean(2) for run in runs], 2) for x in (q, k))
        return softmax(q, k_marks) @ pseudo_inverse(softmax(q_marks, k_marks)) @ softmax(q_marks, k, real.mT) @ v
    if name == "probsparse":
        count, scores = min(5 * math.ceil(math.log(tokens)), tokens), (q @ k.mT)[..., kind.sample]
        sparsity = (scores.amax(-1, True) - scores.mean(-1, True)).masked_fill(~real, -math.inf)
        active = sparsity >= sparsity.sort(2, descending=True).values[:, :, count - 1, None]
        return torch.where(active, softmax(q, k, real.mT) @ v, (v * real).sum(2, True) / real.sum(2, True))
    if name == "correlation":
        likeness = torch.stack([(q * (k * real).roll(lag, 2)).sum(2).mean((1, 2)) for lag in range(tokens)], 1)
        best, lags = likeness.topk(int(3 * math.log(tokens)))
        rolled = torch.stack([torch.stack([(v * real)[b].roll(-int(lag), 1) for lag in lags[b]]) for b in range(2)])
        return (best.softmax(1)[..., None, None, None] * rolled).sum(1)
    return softmax(q, k, pattern(name, kind, tokens) & real.mT) @ v


def assert_alike(ours, theirs, inputs):
    assert_close(ours, theirs, atol=1e-4, rtol=1e-3)
    gradients = (torch.autograd.grad(y.square().sum(), inputs) for y in (ours, theirs))
    assert_close(*gradients, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("tokens", [9, 20, T])
@pytest.mark.parametrize(
    ("name", "causal"), [*((n, False) for n in (*KINDS, "correlation")), *((n, True) for n in CAUSAL)]
)
def test_values_and_gradients(name, causal, tokens):
    kind, *given, padding = case(name, tokens, causal)
    ours, theirs = kind(*given, padding), plain(name, kind, *given, padding)
    assert_alike(ours * (1 - padding), theirs * (1 - padding), [*given, *kind.parameters()])


@pytest.mark.parametrize("name", CAUSAL)
@pytest.mark.parametrize("now", [1, 17, 100])
def test_a_causal_kind_does_not_see_the_future(name, now):
    kind, *given, padding = case(name, causal=True, padded=0)
    before, after = kind(*given, padding), kind(*(x + 3 * (torch.arange(T) >= now)[:, None] for x in given), padding)
    assert before[:, :, :now].equal(after[:, :, :now])
    assert not torch.allclose(before[:, :, now], after[:, :, now])


@pytest.mark.parametrize("name", [*list(KINDS)[1:], "correlation"])
def test_no_sparse_or_linear_kind_makes_a_square_matrix(name):
    kind, *given = case(name, 2048)
    with torch.profiler.profile(profile_memory=True) as profile:
        kind(*given).sum().backward()
    assert max(event.self_cpu_memory_usage for event in profile.events()) < 2048**2 * 4 / 2  # of one head in four


def test_the_approximations_approach_what_they_stand_for():
    matrix = (3 * torch.eye(6) + torch.rand(4, 6, 6, generator=torch.Generator().manual_seed(0))).softmax(-1)
    assert_close(pseudo_inverse(matrix), torch.linalg.inv(matrix), atol=1e-3, rtol=1e-3)
    kind, q, k, v, padding = case("performer", 20, padded=0)
    kind.directions = torch.cat([KINDS["performer"](20, D).directions for _ in range(5000)])
    assert_close(kind(q / 2, k / 2, v, padding), softmax(q / 2, k / 2) @ v, atol=0.03, rtol=0)


TIMES = torch.tensor([[-70.0, -33.5, -2.0, 0.0]])


def test_added_positions():
    def added(name):
        layer = Positions(name, 4, 6, ("day", "week"))
        return layer, layer(torch.zeros(1, 4, 6), TIMES, torch.tensor([5 / 24, 6 / 7]).expand(1, 4, 2))[0]

    waves = [[wave(t * 10_000 ** (-2 * r / 6)) for r in range(3) for wave in (math.sin, math.cos)] for t in TIMES[0]]
    assert_close(added("sinusoidal")[1], torch.tensor(waves))
    layer, found = added("learned")
    assert_close(found, layer.table)
    layer, found = added("calendar")
    assert_close(found[0], layer.tables[0][5] + layer.tables[1][6])
    layer, found = added("time2vec")
    lines = TIMES.T / 4 * layer.frequencies + layer.phases
    assert_close([found[:, 0], found[:, 1:]], [lines[:, 0], lines[:, 1:].sin()])


@pytest.mark.parametrize("positions", ["rotary", "relative"])
def test_positions_within_attention(positions):
    layer, x, trace = Attention(D, 1, KINDS["full"](4, D), positions), torch.randn(1, 4, D), Trace()
    q, k, scores = layer.query(x)[0], layer.key(x)[0], torch.zeros(4, 4)
    for i, j in ((i, j) for i in range(4) for j in range(4)):
        distance, turn = float(TIMES[0, i] - TIMES[0, j]), torch.eye(D)
        if positions == "relative":
            torch.manual_seed(0)
            far = round(abs(distance))
            row = 72 + int(math.copysign(far if far < 32 else 32 + (far - 32) // 8, distance))
            scores[i, j] = torch.nn.init.normal_(layer.bias.table)[row, 0]
        for r in range(2 * (positions == "rotary")):
            cos, sin = (wave(distance * 10_000 ** (-r / 2)) for wave in (math.cos, math.sin))
            turn[2 * r : 2 * r + 2, 2 * r : 2 * r + 2] = torch.tensor([[cos, sin], [-sin, cos]])
        scores[i, j] += q[i] @ turn @ k[j] / D**0.5
    found = layer(x, Places(torch.arange(4), TIMES, torch.zeros(1, 4)), trace)
    assert_close(
        [found, trace.weights[0][0, 0]], [layer.merge(scores.softmax(-1) @ layer.value(x)), scores.softmax(-1)]
    )


@pytest.mark.parametrize("windows", [(25,), (4,), (3, 8)])
def test_decomposition(windows):
    layer, x = Decomposition(windows), torch.randn(2, 20, 3, requires_grad=True)
    steps = [(torch.arange(20)[:, None] + torch.arange(n) - n // 2).clamp(0, 19) for n in windows]
    means = torch.stack([x[:, near].mean(2) for near in steps], -1)
    trend = (means * (layer.mixture(x[..., None]).softmax(-1) if layer.mixture else 1)).sum(-1)
    assert_alike(torch.stack(layer(x)), torch.stack([x - trend, trend]), [x])


@pytest.mark.parametrize("tokens", [6, 7])
def test_distilling_keeps_the_newest_token_as_a_centre(tokens):
    layer, x, steps = Distilling(4), torch.randn(2, tokens, 4), torch.arange(tokens)
    convolved = torch.conv1d(x.mT, layer.convolve.weight[..., 0], layer.convolve.bias, padding=1).mT
    active, centres = torch.nn.functional.elu(layer.norm(convolved)), list(range(tokens - 1, -1, -2))[::-1]
    found, places = layer(x, Places(steps, steps[None], torch.zeros(2, tokens)))
    assert_close(found, torch.stack([active[:, max(c - 1, 0) : c + 2].amax(1) for c in centres], 1))
    assert places.steps.tolist() == centres


@pytest.mark.parametrize("across", [False, True])
def test_fourier_blocks(across):
    x, memory = torch.randn(2, 21, 8, requires_grad=True), torch.randn(2, 16, 8)
    layer = FourierAttention(21, 16, 8, 2, 6) if across else FourierBlock(21, 8, 2, 6)

    def kept(y, modes):
        return torch.fft.rfft(y, dim=1, norm="ortho")[:, modes.bins].unflatten(-1, (2, 4))

    spectrum = kept(layer.project(x), layer.modes)
    if across:
        k, v = (kept(project(memory), layer.memory_modes) for project in (layer.key, layer.value))
        weights = (torch.einsum("bmhd,bnhd->bhmn", spectrum, k).abs() / 2).softmax(-1)
        spectrum = torch.einsum("bhmn,bnhd->bmhd", weights + 0j, v)
    whole = torch.zeros(2, 11, 8, dtype=torch.complex64)
    whole[:, layer.modes.bins] = torch.einsum(
        "bmhd,mhde->bmhe", spectrum, torch.complex(*layer.matrices.weight)
    ).flatten(2)
    expected = layer.merge(torch.fft.irfft(whole, 21, dim=1, norm="ortho"))
    assert_alike(layer(x, None, None, (memory, None)), expected, [x, *layer.parameters()])
