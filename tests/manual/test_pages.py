"""The manual's links, flags and quick commands."""

import ast
import itertools
import re
import shlex
from pathlib import Path

import pytest

import tf_gen
from tests.support import FAMILY, ROOT
from tf_gen.cli import train
from tf_gen.cli.subcommands import SUBCOMMANDS

PAGES = [
    ROOT / "README.md",
    ROOT / "CONTRIBUTING.md",
    ROOT / "CHANGELOG.md",
    *sorted((ROOT / "docs").glob("*.md")),
]
TESTED = re.compile(r"<!-- tested -->\n```(sh|python)\n(.*?)```", re.DOTALL)
OUTPUT_FLAGS = ("-o", "--run_dir", "--per_image")
TRAINERS = {family.trainer: family for family in FAMILY.values()}


def commands_in(block):
    """Each line's program and arguments, without any launcher before them."""
    for line in block.replace("\\\n", " ").splitlines():
        words = [word.removeprefix("bin/") for word in shlex.split(line, comments=True)]
        starts = [
            i
            for i, word in enumerate(words)
            if word in TRAINERS or (word == "tf_gen" and words[0] != "docker")
        ]
        if starts:
            yield words[starts[0] :]


def anchors_of(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_flags_exist(page):
    text = page.read_text()
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists() and (not anchor or anchor in anchors_of(linked)), (target, anchor)
    for block in re.findall(r"```sh\n(.*?)```", text, re.DOTALL):
        for program, *arguments in commands_in(block):
            if program == "tf_gen":
                assert arguments[0] in SUBCOMMANDS
            else:
                flags = (
                    arguments[not arguments[0].startswith("-") :] if arguments else []
                )  # after a JSON file
                train.build_parser(TRAINERS[program]).parse_all(flags)


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [x for x in PAGES if TESTED.search(x.read_text())], ids=lambda page: page.name
)
def test_the_marked_blocks_run(page, command):
    """As they stand, except that a demo becomes two steps of the tiny preset."""
    names = {}
    for language, block in TESTED.findall(page.read_text()):
        if language == "python":
            exec(block, names)
        else:
            for words in commands_in(block.replace("--preset demo", "--preset tiny --max_steps 2")):
                result = command(*words)
                outputs = [Path(x) for flag, x in itertools.pairwise(words) if flag in OUTPUT_FLAGS]
                for path in outputs:
                    assert any(path.iterdir()) if path.is_dir() else path.stat().st_size, words
                assert outputs or result.out or "Wrote" in result.err, words


@pytest.mark.parametrize("name", ["pixelcnn", "pixelsnail", "dual", "glow", "mmd_gan", "gene_gan", "vae"])
def test_every_family_links_its_sources_and_has_the_same_headings(name):
    text, usual = (ROOT / "docs" / f"{name}.md").read_text(), ["Commands", "Differences from the original"]
    assert [title for title in re.findall(r"^## (.*)", text, re.MULTILINE) if title in usual] == usual
    assert all(site in text.partition("## Commands")[0] for site in ("//arxiv.org/", "//github.com/"))


def test_the_reference_has_every_public_name():
    listed = re.findall(r"^::: .*\.(\w+)$", (ROOT / "docs/reference.md").read_text(), re.MULTILINE)
    assert set(tf_gen.__all__) <= set(listed)


def test_troubleshooting_quotes_real_messages():
    quoted = re.findall(r"^\| `(.+?)` \|", (ROOT / "docs/troubleshooting.md").read_text(), re.MULTILINE)
    nodes = (
        node for path in (ROOT / "tf_gen").rglob("*.py") for node in ast.walk(ast.parse(path.read_text()))
    )
    strings = "\n".join(str(node.value) for node in nodes if isinstance(node, ast.Constant))
    assert quoted and [words for words in quoted if words not in strings] == []


def test_the_architectures_listing_is_the_code():
    listing = re.search(
        r"<!-- from the code -->\n```python\n(.*?)```", (ROOT / "docs/architecture.md").read_text(), re.S
    )
    files = ("models/pixelcnn/network.py", "models/pixelcnn/training.py", "training/trainer.py")
    code = " ".join(" ".join((ROOT / "tf_gen" / name).read_text() for name in files).split())
    assert [piece for piece in listing[1].split("\n...\n") if " ".join(piece.split()) not in code] == []
