"""Format and print Markdown tables."""

from collections.abc import Iterable

import torch

from increhar.networks.devices import select_compute_dtype, select_device


def print_tables(tables: Iterable[Iterable[str]], device_name: str) -> None:
    """Print the torch version and the hardware, then each table's lines as they are measured."""
    device = select_device(device_name)
    hardware = torch.cuda.get_device_name(device) if device.type == "cuda" else device
    print(f"torch {torch.__version__}, {hardware}, {torch.get_num_threads()} threads, {select_compute_dtype(device)}")
    for table in tables:
        print()
        for line in table:
            print(line, flush=True)


def format_row(*cells: object) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def format_header(*titles: str) -> str:
    return f"{format_row(*titles)}\n{'|---' * len(titles)}|"


def format_percent(fraction: float) -> str:
    return f"{100 * fraction:.1f}"


def format_duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{1000 * seconds:.3g} ms"
    return f"{seconds:.3g} s" if seconds < 100 else f"{seconds:,.0f} s"
