"""Many samples through one run of a function: `vmap`, and the rows of a Jacobian."""
