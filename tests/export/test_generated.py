"""A sample of the campaign in generated.py."""

import pytest
from generated import compare


@pytest.mark.parametrize("seed", range(40))
def test_an_export_agrees_with_the_reference(seed, tmp_path):
    compare(seed, tmp_path)
