"""What lets a pickle outlive the code that wrote it.

A pickle names a class or function by its public path, such as `minigrad.nn.Linear`, and holds each
object's state as a dict with a format version (`formats.py`). Version 0.1.0 wrote neither: all
that is known of its pickles is in `unversioned.py`, and `aliases.py` makes their names resolve.

After moving or renaming something, correct its target in `unversioned.NAMES`. To change what an
object stores, raise `formats.FORMAT`, convert the older states in `formats.opened`, and pin new
files with tests/stored/write.py.
"""
