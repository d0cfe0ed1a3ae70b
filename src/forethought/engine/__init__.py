"""A synchronous decoding engine built for branches, and the only part of Forethought that uses torch.

Start reading at `Engine.step` in `core.py`.
"""

import os

# By default OpenMP threads spin for milliseconds after each operation, on cores that other work may be waiting for.
# These are read once, when torch is first imported.
os.environ.setdefault("GOMP_SPINCOUNT", "50000")
os.environ.setdefault("KMP_BLOCKTIME", "1")

# Part of every stored sample's key. Raise it whenever the same request and seed could give another sample.
NUMERICS = "1"
