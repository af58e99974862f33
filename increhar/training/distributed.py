"""Coordinate the processes that `torchrun` starts for one job. With a single process, everything here is a no-op."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from increhar.errors import IncreharError, Parameter
from increhar.networks.weights import Weights
from increhar_registry import blobs


@dataclass(frozen=True)
class RankGroup:
    """This process's `rank` among `world_size` processes."""

    rank: int = 0
    world_size: int = 1

    @property
    def is_leader(self) -> bool:
        return self.rank == 0

    def broadcast_arrays(self, arrays: Weights | None, source_rank: int = 0) -> Weights:
        """Return the `arrays` of `source_rank` on every rank."""
        if self.world_size == 1:
            return arrays or {}
        import torch
        from torch import distributed

        content = blobs.encode_blob(arrays or {})
        size = torch.tensor(len(content))
        distributed.broadcast(size, source_rank)
        buffer = torch.from_numpy(np.frombuffer(content.ljust(int(size)), np.uint8)[: int(size)].copy())
        distributed.broadcast(buffer, source_rank)
        return blobs.decode_blob(buffer.numpy().tobytes())

    def verify_same_inputs(self, fingerprint: str) -> None:
        """Wait for all ranks, and raise an error unless they pass the same `fingerprint`."""
        if self.world_size > 1:
            local_hash = np.frombuffer(blobs.compute_sha256(fingerprint.encode()).encode(), np.uint8)
            all_hashes = [self.broadcast_arrays({"hash": local_hash}, rank)["hash"] for rank in range(self.world_size)]
            if (np.array(all_hashes) != local_hash).any():
                raise IncreharError("The ranks were given different clips or settings. Give each the same ones.")


def read_torchrun_ranks() -> RankGroup:
    """Read this process's rank from the environment variables of `torchrun`."""
    if "TORCHELASTIC_RUN_ID" not in os.environ:  # a scheduler may set WORLD_SIZE for independent jobs
        return RankGroup()
    return RankGroup(int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"]))


@contextmanager
def join_process_group(ranks: RankGroup, device: str) -> Iterator[str]:
    """Connect the ranks, and yield this rank's device. For `auto` and `cuda`, each rank gets its own GPU."""
    if ranks.world_size == 1:
        yield device
        return
    from datetime import timedelta

    # The group must be destroyed with this block: one of its threads still running at exit aborts the process.
    # If DistributedDataParallel imported this module later, its default arguments would keep the group alive.
    import torch.distributed.nn
    from torch import distributed

    from increhar.networks.devices import select_device

    if on_cuda := select_device(device).type == "cuda":
        if device.casefold() not in ("auto", "cuda") and int(os.environ.get("LOCAL_WORLD_SIZE", 1)) > 1:
            raise IncreharError(
                f"Ranks cannot share {device}. Pass {Parameter('device', 'cuda')} to give each rank its own GPU."
            )
        device = f"cuda:{os.environ['LOCAL_RANK']}" if device.casefold() in ("auto", "cuda") else device
        torch.cuda.set_device(select_device(device))
    else:  # MPS has no collective operations
        device = "cpu"
    # A rank may wait for hours while another trains a larger expert. A dead rank is detected immediately.
    distributed.init_process_group("cpu:gloo,cuda:nccl" if on_cuda else "gloo", timeout=timedelta(days=1))
    try:
        yield device
    finally:
        gc.collect()  # DistributedDataParallel holds the group too, in a cycle
        distributed.destroy_process_group()
