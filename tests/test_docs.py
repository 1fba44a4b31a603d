"""The Python examples in the docs run."""

import re

import pytest

import recio
from support import ROOT

PAGES = ["docs/records.md", "docs/mxnet.md", "docs/loader.md"]


@pytest.mark.parametrize("page", PAGES)
def test_examples_run(page, tmp_path, folder, monkeypatch):
    monkeypatch.chdir(tmp_path)
    recio.tools.pack(folder, "sample/shapes.rec")
    examples = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert examples
    for example in examples:
        exec(example, {})
