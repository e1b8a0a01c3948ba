"""The choices of a mixture of experts, which a replay can record, follow or swap."""

from dataclasses import dataclass

import torch
from torch import Tensor

# A layer, and which of its calls of `topk`.
Site = tuple[int, int]
# For each site, [slots, experts]: the expert that runs in place of each.
Swaps = dict[Site, Tensor]


@dataclass(frozen=True)
class Route:
    scores: Tensor
    chosen: Tensor


@dataclass
class Router:
    """One layer's choices in one replay. Rounding that tips a choice is not noise, so it follows the exact replay."""

    layer: int
    routes: dict[Site, Route]
    swaps: Swaps
    leader: dict[Site, Route]
    following: Tensor
    calls: int = 0

    def __call__(self, scores: Tensor, chosen: Tensor) -> tuple[Tensor, Tensor]:
        site, shape = (self.layer, self.calls), chosen.shape
        self.calls += 1
        chosen = chosen.reshape(-1, shape[-1])
        if site in self.swaps:
            chosen = self.swaps[site].to(chosen.device).gather(1, chosen)
        if site in self.leader:
            led = self.leader[site].chosen.to(chosen.device)
            chosen = torch.where(self.following.to(chosen.device)[:, None], led, chosen)
        self.routes[site] = Route(scores.reshape(len(chosen), -1).cpu().clone(), chosen.cpu())
        chosen = chosen.view(shape)
        return torch.return_types.topk((scores.gather(-1, chosen), chosen))
