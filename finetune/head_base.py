"""What every head shares. `heads.py` lists them."""

from typing import Any

import numpy as np
from torch import Tensor, nn

from relspace.model.inputs.marking import Marked

DROPOUT = 0.1


class Head(nn.Module):
    """Reads the two opening markers. By itself it gives the relation vector."""

    def rows(self, marked: Marked) -> np.ndarray:
        """The places whose states `pool` gets."""
        return marked.markers[:, ::2].ravel()

    def pool(self, states: Tensor, marked: Marked) -> Tensor:
        return states.reshape(len(marked.markers), -1)

    def forward(self, features: Tensor) -> Tensor:
        return features

    def settings(self) -> dict[str, Any]:
        """The constructor's arguments after `width` and `outputs`, as JSON for the model folder."""
        return {}
