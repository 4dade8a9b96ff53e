"""Which parameters weight decay applies to."""

from torch import nn


def decaying(network: nn.Module) -> list[bool]:
    """Whether each of `network.parameters()` decays.

    A matrix does, and so does a stack of them. A vector does not. Shape cannot tell a stack of biases or gains from a
    matrix, so a module names any such attributes in its `no_weight_decay`.
    """
    exempt: set[nn.Parameter] = set()
    for module in network.modules():
        names = getattr(module, "no_weight_decay", ())
        exempt.update(weight for path, weight in module.named_parameters() if path.split(".")[0] in names)
    return [weight.ndim >= 2 and weight not in exempt for weight in network.parameters()]
