"""One offline HTML file, with the look and the script that all of minigrad's pages share."""

import json
from importlib.resources import files
from string import Template
from typing import Any


def asset(path: str) -> str:
    return files("minigrad").joinpath(path).read_text("utf-8")


def page(body: str, data: Any, *scripts: str, style: str = "") -> str:
    """Return a page whose `scripts` find `data` under that name."""
    literal = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")  # no name can end it
    script = "\n".join([f"const data = {literal};", asset("chain/page.js"), *scripts])
    template = Template(asset("chain/page.html"))
    return template.substitute(style=asset("chain/page.css") + style, body=body, script=script)
