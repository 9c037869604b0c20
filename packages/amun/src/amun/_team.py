"""The processes of `accelerate launch` or `torchrun`, which share each batch. Usually just one."""

from collections.abc import Iterable

import torch

from assaykit import networks

from ._sources import Positions


class Team:
    """Without a device, or outside a launcher, this process works alone."""

    def __init__(self, device: torch.device | None = None) -> None:
        state, self.device = networks.team(device) if device else None, device
        self.rank: int = state.process_index if state else 0
        self.size: int = state.num_processes if state else 1

    def share(self, positions: Positions) -> Positions:
        return positions[self.rank :: self.size]

    def add_up(self, tensors: Iterable[torch.Tensor]) -> None:
        """Replace each tensor by its sum over the processes."""
        if self.size > 1:
            for tensor in tensors:
                total = tensor.to(self.device).contiguous()
                torch.distributed.all_reduce(total)
                tensor.copy_(total)


ALONE = Team()
