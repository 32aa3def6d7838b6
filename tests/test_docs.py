"""Every Python block in the manual, and every docstring example, runs."""

import contextlib
import doctest
import importlib
import importlib.util
import re
from pathlib import Path

import pytest

import fastmocu

ROOT = Path(__file__).parents[1]
PACKAGE = Path(fastmocu.__file__).parent
BLOCK = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)
USES_TORCH = re.compile(r"^\s*(import|from) torch\b", re.MULTILINE)

pytestmark = pytest.mark.filterwarnings("error::UserWarning")  # no example may warn

PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if BLOCK.search(page.read_text(encoding="utf-8"))
]
MODULES = [
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(PACKAGE.rglob("*.py"))
    if ">>> " in path.read_text(encoding="utf-8")
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
@pytest.mark.slow
def test_page(page, tmp_path):
    """A page's blocks run in order, in one namespace; tracebacks give the page's own lines."""
    text = page.read_text(encoding="utf-8")
    has_torch = importlib.util.find_spec("torch") is not None
    namespace = {"__name__": "__main__"}
    ran = 0
    with contextlib.chdir(tmp_path):
        for block in BLOCK.finditer(text):
            if has_torch or not USES_TORCH.search(block[1]):
                source = "\n" * text.count("\n", 0, block.start(1)) + block[1]
                exec(compile(source, str(page), "exec"), namespace)
                ran += 1
    assert ran > 0


@pytest.mark.parametrize("name", MODULES)
def test_docstrings(name, tmp_path):
    module = importlib.import_module(name)
    with contextlib.chdir(tmp_path):
        result = doctest.testmod(
            module, optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS
        )
    assert result.attempted > 0
    assert result.failed == 0


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *ROOT.glob("docs/*.md")], ids=lambda p: p.name
)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.is_file()
        titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]
