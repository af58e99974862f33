"""Select the device and the precision that networks run with."""

import logging
import re
from functools import cache

import torch

from increhar.errors import IncreharError, Parameter


def select_device(name: str) -> torch.device:
    """Resolve `name`: `auto`, `cpu`, `cuda`, `cuda:N` or `mps`. `auto` prefers a CUDA GPU that torch supports."""
    name = name.casefold()
    if name == "auto":
        name = _detect_default_device()
    match = re.fullmatch(r"cpu|mps|cuda(?::(\d+))?", name)
    if not match:
        raise IncreharError(f"There is no device called {name}. Choose auto, cpu, cuda, cuda:N or mps.")
    if name == "mps" and not torch.backends.mps.is_available():
        raise IncreharError(
            f"{Parameter('device', 'mps')} needs an Apple GPU, and PyTorch finds none. "
            f"Pass {Parameter('device', 'cpu')}."
        )
    if name.startswith("cuda") and int(match[1] or 0) >= (gpu_count := torch.cuda.device_count()):
        raise IncreharError(
            f"{Parameter('device', name)} does not exist: PyTorch finds {gpu_count or 'no'} CUDA GPU(s). "
            f"Pass {Parameter('device', 'auto')} or {Parameter('device', 'cpu')}."
        )
    if not name.startswith("cuda"):
        return torch.device(name)
    if problem := _describe_missing_kernels(int(match[1] or 0)):
        raise IncreharError(
            f"{problem} Install a build of PyTorch that has them, or pass {Parameter('device', 'cpu')}."
        )
    return torch.device("cuda", int(match[1] or 0))


def select_compute_dtype(device: torch.device) -> torch.dtype:
    """Return bfloat16 if `device` supports it natively, and otherwise float32, which is faster than emulation."""
    if device.type == "cuda":
        has_bfloat16 = torch.cuda.get_device_capability(device) >= (8, 0)
    else:
        has_bfloat16 = device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16", False)
    return torch.bfloat16 if has_bfloat16 else torch.float32


@cache
def _detect_default_device() -> str:
    if not torch.cuda.is_available():
        return "cpu"  # MPS is untested, so it is used only on request
    if problem := _describe_missing_kernels(0):
        logging.getLogger("increhar").warning("%s Using the CPU.", problem)
    return "cpu" if problem else "cuda"


def _describe_missing_kernels(gpu_index: int) -> str | None:
    """Return a message if this PyTorch build has no kernels for the GPU, and otherwise None.

    Machine code (sm_86) runs on later minor versions of the same major version, and PTX (compute_86) on all later
    GPUs.
    """
    capability = torch.cuda.get_device_capability(gpu_index)
    architectures = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))  # empty for ROCm
    if not architectures or any(
        (int(major), int(minor)) <= capability and (kind == "compute" or int(major) == capability[0])
        for kind, major, minor in architectures
    ):
        return None
    return (
        f"PyTorch {torch.__version__} has no kernels for the {torch.cuda.get_device_name(gpu_index)}, "
        f"whose compute capability is {capability[0]}.{capability[1]}."
    )
