"""What the policies with trained weights have in common: their members, and their stored form."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self, cast

import numpy as np

from reinforge.policy.protocol import Arrays, group, grouped


class Ensemble:
    """A base of dataclasses that have these two fields. There may be just one member."""

    weights: Arrays
    other_members: Sequence[Arrays]

    @property
    def member_weights(self) -> tuple[Arrays, ...]:
        return self.weights, *self.other_members

    def members(self) -> list[Self]:
        """Return each member as a policy of its own."""
        whole = cast(Any, self)
        return [replace(whole, weights=own, other_members=()) for own in self.member_weights]

    def _members_to_arrays(self) -> dict[str, np.ndarray]:
        named = {f"member{number}": own for number, own in enumerate(self.member_weights)}
        return {"n_members": np.array(len(named)), **grouped(named)}

    @staticmethod
    def _members_from_arrays(arrays: Arrays) -> dict[str, Any]:
        """Return the two fields."""
        first, *others = (group(arrays, f"member{n}") for n in range(arrays["n_members"].item()))
        return {"weights": first, "other_members": tuple(others)}
