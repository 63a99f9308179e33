"""The tensor, the graph that it records, and the sweep that walks the graph backward."""
