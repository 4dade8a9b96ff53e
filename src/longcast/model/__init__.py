"""A fitted model: what was asked for, how it is fitted, fine-tuned and saved, and the forecast that it makes."""
