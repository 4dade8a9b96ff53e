"""The one training loop: sampling, loss, schedule, early stopping, checkpoints and devices. Names no network."""
