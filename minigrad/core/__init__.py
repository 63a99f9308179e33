"""What a primitive is, and what may stand in for the arrays that it is applied to."""
