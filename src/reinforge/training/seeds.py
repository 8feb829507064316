"""Every seed comes from the config's seed and from what is being trained, and nothing else."""

import hashlib


def derive_seed(seed: int, *names: str | int) -> int:
    """Return a 31-bit seed, which leaves room for the offsets that environments add."""
    digest = hashlib.sha256(repr((seed, *names)).encode()).digest()
    return int.from_bytes(digest[:4]) >> 1
