"""The manual's links lead somewhere, its pages can be found, and the files that it cites exist."""

import re
from collections import Counter
from pathlib import Path

import pytest
from harness import ROOT

README = ROOT / "README.md"
PAGES = [README, ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
SOURCES = ["analysis", "cli", "common", "examples", "include", "intercept", "packaging", "scripts"]
SOURCES += ["tests", "trace"]
CITED_PATH = re.compile(
    rf"(?<![\w./-])(?:{'|'.join([*SOURCES, 'debian', 'docs', r'[.]ci'])})/[\w./*-]*"
)
# `trace` is also the output folder of the manual's examples. NAME stands for any name.
NOT_IN_REPOSITORY = re.compile(r"trace/(traces\b|summary\.tsv)|.*NAME")
CODE_BLOCK = re.compile(r"^ *```.*?^ *```", re.MULTILINE | re.DOTALL)
CODE_SPAN = re.compile(r"`[^`]+`")

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def prose_of(page: Path) -> str:
    return CODE_BLOCK.sub("", page.read_text())


def links_of(page: Path) -> list[tuple[Path, str]]:
    """The file and the anchor of each link that stays in the repository."""
    targets = re.findall(r"\]\(([^)\s]+)\)", CODE_SPAN.sub("", prose_of(page)))
    parts = [target.partition("#") for target in targets if not re.match(r"\w+:", target)]
    return [((page.parent / name).resolve() if name else page, anchor) for name, _, anchor in parts]


def anchors_of(page: Path) -> set[str]:
    """As GitHub makes them: a repeated heading gets a number."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    slugs = Counter(re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings)
    return {f"{slug}-{n}" if n else slug for slug, count in slugs.items() for n in range(count)}


def missing_paths(text: str) -> list[str]:
    cited = {path.rstrip("./") for path in CITED_PATH.findall(text)}
    return sorted(p for p in cited if not NOT_IN_REPOSITORY.match(p) and not any(ROOT.glob(p)))


@each_page
def test_links_and_anchors_resolve(page):
    broken = [
        f"{file}#{anchor}"
        for file, anchor in links_of(page)
        if not file.exists() or (anchor and anchor not in anchors_of(file))
    ]
    assert broken == []


def test_every_page_and_picture_is_reached_from_the_readme():
    reached, waiting = {README}, [README]
    while waiting:
        found = {file for file, _ in links_of(waiting.pop())} - reached
        reached |= found
        waiting += [file for file in found if file in PAGES]
    assert {file for file in (ROOT / "docs").rglob("*") if file.is_file()} - reached == set()
    assert set(PAGES) <= reached


@each_page
def test_cited_paths_exist(page):
    code = CODE_BLOCK.findall(page.read_text()) + CODE_SPAN.findall(prose_of(page))
    assert missing_paths("\n".join(code)) == []


def test_pages_that_the_source_cites_exist():
    cited = {
        name
        for folder in SOURCES
        for file in (ROOT / folder).rglob("*")
        if file.suffix in {".c", ".h", ".cu", ".py", ".sh", ".mk", ".in"}
        for name in re.findall(r"\bdocs/[\w/-]+\.md", file.read_text())
    }
    assert cited
    assert missing_paths(" ".join(cited)) == []


def test_a_stale_path_is_noticed():
    text = "`cli/absent.c`, `cli/main.c`, `cli/*.h`, `build/tests/absent` and `trace/traces.otf2`"
    assert missing_paths(text) == ["cli/absent.c"]
