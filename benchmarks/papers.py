"""Print the tables of docs/papers.md, as Markdown."""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks import adaptation, clustered_experts
from benchmarks.data import BenchmarkData, get_download_directory, read_split
from benchmarks.incremental import shuffle_classes
from benchmarks.markdown import print_tables
from increhar.config.recipe import get_recipe

EXPERT_TABLES = (*clustered_experts.TABLES, "baselines")
DEFAULT_TABLES = (*EXPERT_TABLES, "view-3", "utkinect")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.papers", description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=(*DEFAULT_TABLES, "adaptation"), default=DEFAULT_TABLES)
    parser.add_argument("--data", type=Path, help="an output directory of `increhar prepare`, instead of UTD-MHAD")
    parser.add_argument("--known", type=Path, help="a prepared directory, whose classes the frozen encoder trains on")
    parser.add_argument("--target", type=Path, help="a prepared directory, the target domain of the table `adaptation`")
    parser.add_argument("--recipe", help="by default, paper-small for clustered experts and default for adaptation")
    parser.add_argument(
        "--shares", nargs="+", type=int, default=adaptation.LABEL_PERCENTAGES, help="percentages of labelled clips"
    )
    parser.add_argument("--seeds", nargs="+", type=int, default=(0, 1, 2))
    parser.add_argument("--device", default="auto")
    options = parser.parse_args()
    if "adaptation" in options.tables and not (options.data and options.target):
        parser.error("the table `adaptation` needs --data and --target")
    with tempfile.TemporaryDirectory() as temporary_directory:
        print_tables(_iter_tables(options, Path(temporary_directory)), options.device)


def _iter_tables(options: argparse.Namespace, temporary_directory: Path) -> Iterator[Iterator[str]]:
    comparison = None
    for name in options.tables:
        if name in EXPERT_TABLES:
            comparison = comparison or _create_comparison(options, temporary_directory)
            yield comparison.measure_baselines() if name == "baselines" else comparison.measure_variants(name)
            continue
        if name == "adaptation":
            source = read_split(options.data)
            target = read_split(options.target)
        else:
            source, target = adaptation.load_domains(BenchmarkData(get_download_directory(), temporary_directory), name)
        recipe = get_recipe(options.recipe or "default")
        yield adaptation.measure_adaptation(
            source, target, recipe, options.shares, options.seeds, options.device, temporary_directory
        )


def _create_comparison(options: argparse.Namespace, temporary_directory: Path) -> clustered_experts.Comparison:
    split = read_split(
        options.data or BenchmarkData(get_download_directory(), temporary_directory).prepare_data_set("utd-mhad")
    )
    initial_classes = shuffle_classes(split, 0)[: len(split.train) // 2]
    if options.known:
        initial_classes = [directory.name for directory in (options.known / "train").iterdir()]
    recipe = get_recipe(options.recipe or "paper-small")
    return clustered_experts.Comparison(
        split, recipe, options.seeds, options.device, temporary_directory, initial_classes
    )


if __name__ == "__main__":
    main()
