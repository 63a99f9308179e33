"""The playground: a page that trains a model, with code that the compiler has recorded."""
