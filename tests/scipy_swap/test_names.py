import re
from pathlib import Path

from minigrad.rules.special import SCIPY

PAGE = Path(__file__).parents[2] / "docs/scipy.md"


def test_the_table_of_functions_is_the_codes():
    (names,) = re.findall(r"^\| `special` \| (.*) \|$", PAGE.read_text("utf-8"), re.M)
    assert set(re.findall("`(.*?)`", names)) == set(SCIPY)
