import pytest

from pyg_stock.errors import UserError
from pyg_stock.models import model_class


@pytest.mark.parametrize("name", ["./own.py:Net", "own.py:Net", "own.py", r"C:\work\own.py:Net"])
def test_a_file_in_place_of_a_module_is_explained(name):
    with pytest.raises(UserError, match="names a file. Give module:Class"):
        model_class(name)
