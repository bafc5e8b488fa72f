"""The manual's examples run as written, and what it points to exists."""

import multiprocessing
import re
import subprocess
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from pathlib import Path

import pytest

import emulation
import harness
import ingot
from doc_pages import PAGES, blocks_of, prose_of, run_page, shows

DOCS = harness.ROOT / "docs"
WITH_PROGRAMS = [page for page in PAGES if any(block.runs for block in blocks_of(page))]


def name_of(page: Path) -> str:
    return str(page.relative_to(harness.ROOT))


@pytest.fixture(scope="module")
def reader() -> Iterator[Executor]:
    """A process for the pages, so that the operators and printers they register reach no other test."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        yield executor


@pytest.mark.parametrize("page", WITH_PROGRAMS, ids=name_of)
def test_the_examples_run(page: Path, reader: Executor, tmp_path: Path) -> None:
    if page.name == "cuda.md" and not emulation.STAND_IN.exists():
        pytest.skip("needs the CUDA Toolkit 13")
    reader.submit(run_page, page, tmp_path).result()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("```sh\nfalse | cat\necho next\n```\n", "false"),
        ("```python\nprint(1)\n```\n\n```text\n2...\n```\n", "page.md:1 printed"),
        ("<!-- file: a -->\n```text\nsaved\n```\n\n```sh\ncat a\n```\n\n```text\nlost\n```\n", "saved"),
    ],
)
def test_a_wrong_example_fails(text: str, cause: str, tmp_path: Path) -> None:
    (page := tmp_path / "page.md").write_text(text)
    with pytest.raises(AssertionError, match=cause):
        run_page(page, tmp_path)


def without_places(text: str) -> str:
    """Drops what depends on the build folder or on line numbers."""
    return re.sub(r"\S*(examples/\w+/main\.cpp):\d+", r"\1", re.sub(r", code:.*", "", text))


@pytest.mark.parametrize("name", ["tracing", "subclasses"])
def test_the_cpp_pages_quote_their_programs_and_output(name: str, tmp_path: Path) -> None:
    source = "".join(path.read_text() for path in (harness.ROOT / "examples" / name).iterdir())
    printed = subprocess.check_output([harness.INGOT.with_name(f"ingot_{name}")], cwd=tmp_path, text=True)
    whole = {"cpp": source, "text": without_places(printed)}
    blocks = blocks_of(DOCS / f"{name}.md")
    assert len(blocks) >= 6
    for block in blocks:
        for language, quote in [(block.language, block.code), ("text", block.output or "")]:
            for part in without_places(quote).split("\n\n"):
                assert shows(f"...{part}...", whole[language]), f"{name}.md:{block.line}: {part}"


def anchors_of(page: Path) -> set[str]:
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def dead_references(page: Path) -> Iterator[str]:
    prose = prose_of(page)
    for path, anchor in re.findall(r"\]\((?!https:)([^)#\s]*)#?([^)\s]*)\)", prose):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            yield f"{path}#{anchor}"
    # A path with capitals has a placeholder in it.
    paths = re.findall(r"(?<![\w/.-])(?:ir|passes|compiler|runtime|tools|tests|examples)/[\w/.*-]*", prose)
    for path in paths:
        if path.islower() and not any(harness.ROOT.glob(path.rstrip("./"))):
            yield path


def test_links_and_source_paths_lead_somewhere() -> None:
    assert [f"{name_of(page)}: {each}" for page in PAGES for each in dead_references(page)] == []


def test_the_index_has_every_page() -> None:
    listed = set(re.findall(r"\]\(([\w-]+\.md)\)", prose_of(DOCS / "README.md")))
    assert listed == {page.name for page in DOCS.glob("*.md")} - {"README.md"}


def test_the_python_reference_has_every_public_name() -> None:
    reference = prose_of(DOCS / "python.md")
    assert [name for name in ingot.__all__ if f"`ingot.{name}" not in reference] == []
