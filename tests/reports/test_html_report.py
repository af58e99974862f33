import re
from html.parser import HTMLParser

import pytest

from increhar import IncreharError
from increhar.reports.svg_geometry import build_skeleton_animation
from increhar.skeleton.clip import Clip
from increhar.skeleton.figure import generate
from tests.support import INITIAL_CLASSES, TINY_PAPER_RECIPE, create_tiny_model, generate_class_clips


class ParsedPage(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags = []
        self.text = []
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.text.append(text.strip())

    def find_elements(self, name):
        return [attributes for tag, attributes in self.tags if tag == name]

    @property
    def sections(self):
        return [element["id"] for element in self.find_elements("h2")]


@pytest.mark.integration
def test_the_report_has_every_section_and_no_external_resource(model, tmp_path):
    model.adapt(generate_class_clips(["bow"], 3, seed=1))
    model.report(
        tmp_path / "a.html", generate_class_clips(["bow", "clap"], 4, seed=2) | {"wave": generate("squat", 2, seed=2)}
    )
    page = ParsedPage(tmp_path / "a.html")
    assert page.sections == ["maps", "places", "votes", "classes", "confusion", "versions", "examples", "mistakes"]
    assert {"Accuracy is 80.0%", "0 of 2", "Before, in version 1", "target domain"} <= set(page.text)
    assert len(page.find_elements("circle")) == 4 * 63 + 2
    assert [len(set(element["values"].split(";"))) for element in page.find_elements("animate")] == [20] * (4 + 2)
    assert not page.find_elements("script") and not any(
        {"src", "href"} & attributes.keys() for _, attributes in page.tags
    )


@pytest.mark.integration
def test_the_report_defaults_to_validation_clips_and_escapes_class_names(cli, model, tmp_path):
    name = '"><script>alert(1)</script>'
    model.add_class(name, generate("yawn", 15))
    assert cli("report", "--out", "a.html", "--json").json == {"out": "a.html", "version": 2}
    page = ParsedPage(tmp_path / "a.html")
    assert "on 15 held-out clips." in page.text and name in page.text
    assert not page.find_elements("script") and "places" not in page.sections


@pytest.mark.integration
def test_a_model_without_validation_clips_gets_plots_but_no_metrics(tmp_path):
    create_tiny_model(
        tmp_path / "model", generate_class_clips(INITIAL_CLASSES[:2], 2), recipe=TINY_PAPER_RECIPE
    ).report(tmp_path / "a.html")
    assert ParsedPage(tmp_path / "a.html").sections == ["maps", "votes", "examples"]


def test_the_output_path_must_end_in_html(model, tmp_path):
    with pytest.raises(IncreharError, match=r"\.html"):
        model.report(tmp_path / "clip.npy")


def test_an_animation_is_upright_and_omits_missing_bones():
    points = generate("wave", 1)[0].points[0].copy()
    points[:, 7] = 0
    bones = re.findall(
        r"M\S+ (\S+)L\S+ ([^M]+)", build_skeleton_animation(Clip.from_array(points, "kinect-v1"), "", "").paths[0]
    )
    assert len(bones) == 18
    assert all(float(end) < float(start) for start, end in bones[:3])  # from the pelvis up to the head
