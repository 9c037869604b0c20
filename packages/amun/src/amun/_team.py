"""The processes of `accelerate launch` or `torchrun`, which share each batch. Usually just one."""

import atexit
import os
from collections.abc import Iterable

import torch
from torch import distributed

from ._sources import Positions


def is_launched() -> bool:
    return int(os.environ.get("WORLD_SIZE", "1")) > 1


def is_first() -> bool:
    """Whether this is the process that writes."""
    return not is_launched() or int(os.environ.get("RANK", "0")) == 0


class Team:
    """Without a device, or outside a launcher, this process works alone."""

    def __init__(self, device: torch.device | None = None) -> None:
        self.device, self.rank, self.size = device, 0, 1
        if device and is_launched():
            if not distributed.is_initialized():
                if device.type == "cuda":
                    torch.cuda.set_device(device)
                distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
                atexit.register(_leave)
            self.rank, self.size = distributed.get_rank(), distributed.get_world_size()

    def share(self, positions: Positions) -> Positions:
        return positions[self.rank :: self.size]

    def add_up(self, tensors: Iterable[torch.Tensor]) -> None:
        """Replace each tensor by its sum over the processes."""
        if self.size > 1:
            for tensor in tensors:
                total = tensor.to(self.device).contiguous()
                distributed.all_reduce(total)
                tensor.copy_(total)


def _leave() -> None:
    if distributed.is_initialized():
        distributed.destroy_process_group()


ALONE = Team()
