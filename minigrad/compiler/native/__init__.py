"""The native back end: it turns a program into machine code through LLVM."""
