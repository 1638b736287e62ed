import pytest

from spacy_tmn.data.writers import safe_cell


@pytest.mark.parametrize("cell", ["=1+1", "+1+1", "-A1", "@SUM(A1)", " =1", "\tx", "\rx", "＝1"])
def test_a_formula_becomes_text(cell):
    assert safe_cell(cell) == f"'{cell}"


@pytest.mark.parametrize("cell", ["", "a=b", "-1.5", "+3", -2, 0.5, None])
def test_anything_else_is_left_alone(cell):
    assert safe_cell(cell) == cell
