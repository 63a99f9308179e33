"""The Python snippets of each page run in order, and print what their comments say."""

import re
import shutil
from operator import attrgetter
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from minigrad.core.primitive import NUMPY
from minigrad.engine.dispatch import FLAT

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", "examples")  # for the data that a page reads
    text, names = page.read_text("utf-8"), {}
    for link in re.findall(r"\]\(([^)#]+)", text):
        assert (page.parent / link).exists()
    for code, output in re.findall(r"```python\n(.*?)```(?:\n\n```text\n(.*?)```)?", text, re.S):
        exec(code, names)
        printed = capsys.readouterr().out
        assert not output or printed == output
        for promised in re.findall(r"^ *print\(.*\)  # (.*)$", code, re.M):
            assert promised in printed.splitlines()
    for made in tmp_path.glob("*.svg"):
        if (shown := ROOT / "docs" / made.name).exists():
            assert words(made) == words(shown), f"{shown.name} is not what the page's code draws"


def test_the_chinese_readme_has_the_same_code_and_links():
    def parts(page):
        text = page.read_text("utf-8")
        blocks = [re.sub(r" +# .*", "", code) for code in re.findall(r"```(.*?)```", text, re.S)]
        return blocks, [(page.parent / x).resolve() for x in re.findall(r"\]\(([^)#]+)", text)]

    english, chinese = ROOT / "README.md", ROOT / "docs/README.zh.md"
    (code, links), (their_code, their_links) = parts(english), parts(chinese)
    assert code == their_code
    assert (links[0], their_links[0]) == (chinese.resolve(), english.resolve())
    assert links[1:] == their_links[1:]


def words(svg):
    return sorted(
        w for text in ElementTree.parse(svg).findall(".//{*}text") for w in text.text.split()
    )


def test_the_table_of_functions_is_the_codes():
    listed = set()
    table = (ROOT / "docs/numpy.md").read_text("utf-8").split("##")[0]
    for family, names in re.findall(r"^\| (.*) \| (`.*) \|$", table, re.M):
        owner = {"`np.linalg`": np.linalg, "`np.fft`": np.fft, "`np.emath`": np.emath}.get(
            family, np
        )
        listed |= {attrgetter(name)(owner) for name in re.findall("`(.*?)`", names)}
    assert listed == set(NUMPY)


def test_every_ufunc_of_real_numbers_is_covered():
    ufuncs = {f for f in vars(np).values() if isinstance(f, np.ufunc)}
    assert {f for f in ufuncs if any(t.startswith("d") for t in f.types)} <= {*NUMPY, *FLAT}


def test_the_reading_list_is_as_short_as_it_says():
    text = (ROOT / "docs/architecture.md").read_text("utf-8")
    section = text.partition("## Reading the engine")[2].partition("The rest can be read")[0]
    files = re.findall(r"^\| `(\S+\.py)`", section, re.MULTILINE)
    lines = [len((ROOT / "minigrad" / name).read_text("utf-8").splitlines()) for name in files]
    assert len(files) == 10
    assert sum(lines) < 1000
