"""Speed and memory, measured beside peers."""
