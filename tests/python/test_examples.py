"""The examples run, and the manual's Python comes from them."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
EXAMPLES = sorted((ROOT / "examples" / "python").glob("*.py"))


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_example(example: Path) -> None:
    for package in re.findall(r"^(?:import|from) (\w+)", example.read_text(), re.MULTILINE):
        pytest.importorskip(package)
    runpy.run_path(str(example), run_name="__main__")


def test_the_manual_quotes_the_examples() -> None:
    def flat(text: str) -> str:
        return " ".join(text.split())

    examples = flat(" ".join(example.read_text() for example in EXAMPLES))
    pages = "".join(page.read_text() for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
    blocks = re.findall(r"```python\n(.*?)```", pages, re.DOTALL)
    assert blocks
    assert [block for block in blocks if flat(block) not in examples] == []
