"""Tools that find wrong gradients: finite differences, and inputs for property tests."""
