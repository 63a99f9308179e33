"""All that decides what a module computes: finding it, keeping it, and putting it back."""
