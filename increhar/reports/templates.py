"""Render the package's HTML templates, which escape every value."""

from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from increhar_registry.atomic_files import write_atomically


def write_page(output_path: Path, template_name: str, **values: object) -> None:
    templates = Environment(
        loader=PackageLoader("increhar.reports", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["percent"] = "{:.1%}".format
    write_atomically(
        output_path, templates.get_template(template_name).render(values).encode(errors="backslashreplace")
    )
