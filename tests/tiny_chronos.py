"""Folders of tiny random weights, which need no download. `python tiny_chronos.py 2 FOLDER` writes one."""

import sys

import torch

SETTINGS = {"context_length": 8192, "quantiles": [n / 10 for n in range(1, 10)], "max_output_patches": 4}
SETTINGS |= dict.fromkeys(["input_patch_size", "input_patch_stride", "output_patch_size"], 16)
SETTINGS |= {"use_reg_token": True, "use_arcsinh": True}
SIZES = {"d_model": 16, "d_kv": 8, "d_ff": 16, "num_layers": 1, "num_heads": 2}


def write_weights(folder, generation=2, seed=0):
    from chronos import Chronos2Model, Chronos3Model

    kind = {2: Chronos2Model, 3: Chronos3Model}[generation]
    return write_random(kind(kind.config_class(**SIZES, chronos_config=dict(SETTINGS))), folder, seed)


def write_random(model, folder, seed=0):
    generator = torch.Generator().manual_seed(seed)
    for weight in model.parameters():
        weight.data.normal_(0 if weight.ndim > 1 else 0.5, 0.25, generator=generator)
    model.save_pretrained(folder)
    return str(folder)


if __name__ == "__main__":
    write_weights(sys.argv[2], int(sys.argv[1]))
