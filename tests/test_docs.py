"""Run the examples of the README and the manual, page by page, in an empty folder."""

import re
import shlex
from itertools import pairwise
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]

BLOCK = re.compile(r"^( *)```(python|sh|bash|shell|console)\n(.*?)^\1```", re.M | re.S)
LINK = re.compile(r"\]\((?!\w+:)([^)#\s]+)")
FILE_NAME = re.compile(r".*(\.[a-z]\w+|/)")
OUTPUT_OPTIONS = {"-o", "--output", "--report"}


def page_name(page):
    return page.relative_to(ROOT).as_posix()


def examples(page):
    """Python blocks as code objects, and `steelyard` lines as argument lists, in order."""
    text = page.read_text(encoding="utf-8")
    for block in BLOCK.finditer(text):
        indent, language, body = block.groups()
        body = re.sub(rf"(?m)^{indent}", "", body)
        if language == "python":
            yield compile("\n" * text.count("\n", 0, block.start(3)) + body, str(page), "exec")
        else:
            for line in re.findall(r"(?m)^(?:\$ )?steelyard (.*)", body.replace("\\\n", " ")):
                yield shlex.split(line, comments=True)


def can_run(arguments):
    """Whether a command needs no shell, no cluster, and no file that the page has not made."""
    if {"|", "<", ">", "-", "--cluster"} & {word.partition("=")[0] for word in arguments}:
        return False
    inputs = [word for before, word in pairwise(arguments) if before not in OUTPUT_OPTIONS]
    return all(Path(word).exists() for word in inputs if FILE_NAME.fullmatch(word))


@pytest.mark.filterwarnings("ignore::steelyard.SteelyardWarning")
@pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")
@pytest.mark.parametrize("page", [page for page in PAGES if any(examples(page))], ids=page_name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    namespace = {"__name__": "__main__"}
    for example in examples(page):
        if not isinstance(example, list):
            exec(example, namespace)
        elif can_run(example):
            from steelyard.cli import run

            monkeypatch.setattr("steelyard.jobs.demo.ROWS", 1500)
            assert run(example) == 0, shlex.join(example)
    plt.close("all")


@pytest.mark.parametrize("page", PAGES, ids=page_name)
def test_links_lead_to_files(page):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"))
    assert [link for link in LINK.findall(prose) if not (page.parent / link).exists()] == []
