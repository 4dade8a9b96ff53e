"""The fast TFT against the paper's equations, written out plainly with the same weights."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from helpers import daily, forecaster, stores, wave

import longcast as lc
from longcast.data.batch import Batch
from longcast.data.problem import Problem
from longcast.networks.tft.selection import VariableSelection
from longcast.networks.tft.tabulated import TabulatedSelection, weighted_rows

L, H, D, HEADS = 12, 4, 8, 2
PROBLEM = Problem(
    horizon=H,
    lookback=L,
    levels=(0.1, 0.5, 0.9),
    seasons=(),
    cycles=("week",),
    known=(0, 3),
    observed=(0,),
    static=(4, 0),
    deviation=(1, 1),
    variation=(1, 1),
    values=99,
    longest=99,
)


def network(**settings):
    torch.manual_seed(0)
    return lc.TFT(width=D, heads=HEADS, **settings).build(PROBLEM).eval()


def batch(seed=0):
    torch.manual_seed(seed)

    def numbers(*shape):
        return torch.randn(3, *shape).clamp(-4, 4)  # inside the range that is not squashed

    known = torch.stack([numbers(L + H), torch.randint(3, (3, L + H)).float()], -1)
    static = torch.stack([torch.randint(4, (3,)).float(), numbers()], -1)
    unused = torch.zeros(3, 2, 1)
    return Batch(numbers(2, L), unused, unused, unused, known, numbers(L, 1), static, torch.rand(3, L + H, 1))


def gate(block, x, skip):
    value, opening = F.linear(x, block.glu.weight, block.glu.bias).chunk(2, -1)
    return block.norm(skip + opening.sigmoid() * value)


def grn(block, x, context=None):
    hidden = block.first(x) + (0 if context is None else block.context(context))
    return gate(block.gate, block.second(F.elu(hidden)), x)


def selection(block, columns, context=None):
    """Equations 6 to 8, for one window: each of `columns` is `[step]`."""
    embedded, transformed, own = [], [], block.transforms
    for j, (kind, embed, x) in enumerate(zip(block.variables.types, block.variables.embeddings, columns, strict=True)):
        if kind == "week":
            angles = 2 * math.pi * x[:, None] * torch.tensor([1, 2, 3])
            embedded.append(embed(torch.cat([angles.sin(), angles.cos()], -1)))
        else:
            embedded.append(embed(x.long() if kind else x[:, None]))
        (w2, w1, glu), (b2, b1, bias) = [w[j] for w in own.weights], [b[j] for b in own.biases]
        value, opening = ((F.elu(embedded[j] @ w2 + b2) @ w1 + b1) @ glu + bias).chunk(2, -1)
        transformed.append(F.layer_norm(embedded[j] + opening.sigmoid() * value, [D], own.gain[j, 0], own.shift[j, 0]))
    hidden, skip = block.first(torch.cat(embedded, -1)).split([D, len(columns)], -1)
    hidden = hidden + (0 if context is None else block.context(context))
    weights = gate(block.gate, block.second(F.elu(hidden)), skip).softmax(-1)
    return sum(weights[:, j, None] * transformed[j] for j in range(len(columns)))


def plain(net, given, window):
    """Equations 13 to 23, for one window, with every position asking."""
    known = [*given.known[window].T, *given.calendar[window].T]
    identity = selection(net.select["static"], given.static[window, :, None])
    c_s, c_e, c_h, c_c = (grn(block, identity) for block in net.contexts)
    past = selection(net.select["past"], [*given.past[window], *given.observed[window].T, *(x[:L] for x in known)], c_s)
    future = selection(net.select["future"], [x[L:] for x in known], c_s)
    encoded, state = net.encoder(past, (c_h, c_c))
    phi = gate(net.after_lstm, torch.cat([encoded, net.decoder(future, state)[0]]), torch.cat([past, future]))
    theta = grn(net.enrich, phi, c_e)
    causal = torch.full((L + H, L + H), -torch.inf).triu(1)
    heads = zip(net.attention.query.weight.chunk(HEADS), net.attention.key.weight.chunk(HEADS), strict=True)
    mean = sum(((theta @ q.T) @ (theta @ k.T).T / math.sqrt(D / HEADS) + causal).softmax(-1) for q, k in heads) / HEADS
    delta = gate(net.after_attention, net.attention.merge(mean @ net.attention.value(theta)), theta)
    return net.head(gate(net.final, grn(net.feedforward, delta), phi))[L:].view(H, 2, 3), mean[L:]


@pytest.mark.parametrize(("tabulate", "tolerance"), [(False, 1e-4), (True, 1e-2)])
def test_values_gradients_and_attention_match_the_equations(tabulate, tolerance):
    net, given = network(tabulate=tabulate), batch()
    expected, attention = map(torch.stack, zip(*(plain(net, given, window) for window in range(3)), strict=True))
    torch.testing.assert_close(net(given), expected, atol=tolerance, rtol=0)
    torch.testing.assert_close(net.internals(given).attention.mean((1, 2)), attention, atol=tolerance, rtol=0)
    ours, theirs = (
        torch.cat(
            [g.flatten() for g in torch.autograd.grad(y.square().mean(), net.parameters(), materialize_grads=True)]
        )
        for y in (net(given), expected)
    )
    assert (ours - theirs).norm() < 2 * tolerance * theirs.norm()


def test_a_trained_table_forecasts_within_a_hundredth_of_the_plain_network_outliers_included(monkeypatch):
    rng = np.random.default_rng(0)
    table = stores(**{f"s{n}": wave(300, seed=n) for n in range(8)}).assign(price=rng.standard_t(2, 2400))
    table["y"] += np.tanh(table.price)
    fitted = forecaster("tft", id="store", known="price", steps=150).fit(table[table.date < "2024-08-01"])
    wild = table.assign(
        price=table.price * np.where(table.index % 11 == 0, 1e4, 1), y=table.y.mask(table.index % 13 == 0)
    )
    wild.loc[wild.index % 97 == 0, "y"] *= 5
    tabulated = fitted.backtest(wild).values
    monkeypatch.setattr(TabulatedSelection, "forward", VariableSelection.forward)
    assert 0 < np.abs(fitted.backtest(wild).values - tabulated).max() < 0.01 * wild.y.std()


def test_a_step_reads_no_later_known_input():
    net, given = network(), batch()
    changed = replace(given, known=torch.cat([given.known[:, : L + 2], batch(1).known[:, L + 2 :]], 1))
    torch.testing.assert_close(net(changed)[:, :2], net(given)[:, :2])
    assert not torch.allclose(net(changed)[:, 2], net(given)[:, 2])


@pytest.mark.parametrize("tabulate", [True, False])
def test_dropout_acts_inside_variable_selection(tabulate):
    block, x = network(tabulate=tabulate, dropout=0.5).select["future"], torch.rand(2, 3, 3)
    block.transforms.train()
    assert not torch.allclose(block(x, torch.zeros(2, D)), block(x, torch.zeros(2, D)))


def test_weighted_rows_has_the_gradients_of_indexing():
    torch.manual_seed(0)
    table, shares = torch.randn(9, 5, requires_grad=True), torch.rand(4, 6, 3, requires_grad=True)
    rows = torch.randint(7, (4, 6, 3), dtype=torch.int32)
    outputs = weighted_rows(table, rows, shares), (table[rows] * shares[..., None]).sum(-2)
    torch.testing.assert_close(*((y, *torch.autograd.grad(y.square().sum(), [table, shares])) for y in outputs))


def test_several_targets_have_their_own_response():
    promo = np.random.default_rng(0).random(600) < 0.3
    table = daily(wave(600) + 5 * promo, stock=wave(600, level=50) - 3 * promo, promo=promo)
    fitted = forecaster("tft", target=["y", "stock"], known="promo", steps=200).fit(table)
    effects = fitted.explain(table, fitted.future(table).assign(promo=[0, 0, 1, 0, 0, 0, 0])).effects
    assert effects[effects.date == effects.date[2]].set_index("target").effect.to_dict() == pytest.approx(
        {"y": 5, "stock": -3}, rel=0.2
    )


def test_heads_must_divide_the_width():
    with pytest.raises(lc.LongcastError, match="heads=3 does not divide width=64"):
        lc.TFT(width=64, heads=3)
