import subprocess
import sys

import pytest

import minigrad as mg

SIGNATURES = {".svg": b"<?xml", ".png": b"\x89PNG", ".PDF": b"%PDF", ".dot": b"digraph"}


@pytest.fixture
def picture():
    return mg.draw(mg.scalar(3.0, "w") ** 2)


@pytest.mark.parametrize("suffix", SIGNATURES)
def test_formats(picture, renderer, suffix, tmp_path):
    assert picture.save(tmp_path / f"graph{suffix}").read_bytes().startswith(SIGNATURES[suffix])
    assert len(list(tmp_path.iterdir())) == 1


def test_without_a_renderer_dot_still_works(picture, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    assert picture.save(tmp_path / "graph.dot").read_text("utf-8") == picture.graph.source
    with pytest.raises(RuntimeError, match="pip install pygraphviz"):
        picture.save(tmp_path / "graph.svg")


def test_an_unknown_suffix_leaves_the_file_intact(picture, tmp_path):
    (path := tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(ValueError, match=r"\.svg, \.png"):
        picture.save(path)
    assert path.read_text() == "mine"


def test_a_missing_folder_is_named(picture, tmp_path):
    with pytest.raises(FileNotFoundError, match="nowhere does not exist"):
        picture.save(tmp_path / "nowhere" / "graph.dot")


def test_a_failed_render_leaves_the_file_intact(picture, renderer, tmp_path):
    (path := tmp_path / "graph.svg").write_text("mine")
    picture.graph.body.append("-> ->")
    with pytest.raises((subprocess.CalledProcessError, ValueError)):
        picture.save(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]
