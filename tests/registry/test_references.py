import pytest
from hypothesis import given
from hypothesis import strategies as st

from increhar import Command, IncreharError, Parameter, Recognizer, RegistryError
from increhar_registry.references import find_references, format_references

VALUES = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text()


@given(VALUES, VALUES)
def test_references_survive_formatting_into_a_message(first_value, second_value):
    references = [Parameter("fps", first_value), Command("remove_clips", name=second_value, dry_run=True)]
    assert find_references(f"Pass {references[0]}, or run {references[1]}.") == references


def test_an_error_uses_python_syntax_and_exposes_its_references():
    error = IncreharError(f"a.npy has one frame. Pass {Parameter('stills', True)}, or run {Command('rebuild')}.")
    assert str(error) == "a.npy has one frame. Pass `stills=True`, or run `rebuild()`."
    assert error.references == [Parameter("stills", True), Command("rebuild")]
    assert format_references(str(error), lambda reference: reference.name.upper()).endswith("STILLS, or run REBUILD.")


def test_a_registry_error_exposes_its_references(tmp_path):
    with pytest.raises(RegistryError) as raised:
        Recognizer.open(tmp_path / "missing")
    assert raised.value.references == [Command("init"), Parameter("path")]


def test_other_text_in_backticks_is_not_a_reference():
    assert find_references("Set `classifier: majority`, `a=b` or `pip install x`.") == []
