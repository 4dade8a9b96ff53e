"""Running a model that others have pretrained: its weights, what it reads, and which series it reads together."""
