"""The examples in the README and docs/ run, in order, beside a model and a plugin."""

import json
import os
import re

import pytest
from support import ROOT, slow
from support.docs import run_examples, script_of

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SLOW_PAGES = "adapters.md", "cxx.md"  # they wait for torch's compiler, and for that of C++
WITH_EXAMPLES = [
    slow(page) if page.name in SLOW_PAGES else page for page in PAGES if script_of(page)
]


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path):
    if "import torch" in script_of(page) and not os.environ.get("CI"):
        pytest.importorskip("torch")
    run_examples(page, tmp_path)
    if page.name == "cli.md":
        assert json.loads((tmp_path / "trace.json").read_text())["traceEvents"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(), flags=re.S)
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_c_reference_lists_every_function():
    reference = (ROOT / "docs" / "c-api.md").read_text()
    headers = "".join(path.read_text() for path in (ROOT / "ffi/include/anyrt").glob("*.h"))
    names = re.findall(r"^(?:ANYRT_API|static inline) [^(]*?anyrt_(\w+)\(", headers, re.M)
    assert {"init", "any_int"} <= set(names)
    assert [name for name in names if f"`{name}`" not in reference and not name.endswith("_")] == []
