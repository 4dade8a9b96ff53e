"""Time and memory of one causal or plain attention layer of each kind, forward and backward. The folder is not read."""

from common import arguments, isolated, median_seconds, show

given = arguments(__doc__, tokens=[2048, 16384], batch=4)


def seconds(name, tokens):
    import torch

    from longcast.layers.attention import Attention, Places
    from longcast.layers.kinds import KINDS
    from longcast.training.allocator import reusing_memory

    kind = KINDS[name.removeprefix("causal ")](tokens, 16, causal=name.startswith("causal"))
    layer, x, steps = Attention(64, 4, kind), torch.randn(given.batch, tokens, 64), torch.arange(tokens)
    places = Places(steps, steps[None], torch.zeros(given.batch, tokens))
    with reusing_memory():
        return median_seconds(lambda: layer(x, places).sum().backward(), 1 if name == "full" else 5)


rows = []
for name in ("full", "window", "bigbird", "probsparse", "performer", "linformer", "nystrom", "causal performer"):
    (short, small), (long, large) = (isolated(seconds, name, tokens) for tokens in given.tokens)
    rows.append({"kind": name, "ms": 1000 * long, "growth": long / short, "MB": large, "its growth": large / small})
show(rows)
