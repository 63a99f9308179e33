"""The training loop, its history, and checkpoints."""
