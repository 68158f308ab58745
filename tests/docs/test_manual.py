"""The manual's commands and snippets run as written, and its generated files are current."""

import json
import re
import runpy

import jsonschema
import pydantic
import pytest

from recsim_eval.config.document import Document
from recsim_eval.config.packaged import packaged_configs
from tests.conftest import ROOT
from tests.docs.snippets import BLOCK, run_page, runnable

PAGES = sorted((ROOT / "docs").glob("*.md"))
ALL_PAGES = [*PAGES, *sorted([*ROOT.glob("*.md"), *(ROOT / "experiments").rglob("README.md")])]
# test_readme.py runs the tutorial, so that one forecast serves both pages.
WITH_SNIPPETS = [page for page in PAGES if runnable(page) and page.stem != "tutorial"]


def prose(page):
    return BLOCK.sub("", page.read_text("utf-8"))


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", WITH_SNIPPETS, ids=lambda page: page.stem)
@pytest.mark.filterwarnings("ignore::recsim_eval.DataWarning")
def test_a_page_runs_from_top_to_bottom_in_an_empty_folder(page, cli, tmp_path, monkeypatch):
    run_page(page, cli, tmp_path, monkeypatch)


@pytest.mark.parametrize("page", ALL_PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)]+)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    assert [page.name for page in PAGES if f"(docs/{page.name})" not in readme] == []


def test_every_experiment_is_listed():
    listed = (ROOT / "experiments/README.md").read_text("utf-8")
    names = [script.parent.name for script in ROOT.glob("experiments/*/run.py")]
    assert [name for name in names if f"({name}/README.md)" not in listed] == []


def test_the_files_that_the_architecture_names_exist():
    files = [*ROOT.glob("recsim_eval/**/*.py"), *ROOT.glob("tests/**/*.py")]
    named = re.findall(r"`([\w/]+\.py)`", prose(ROOT / "docs/architecture.md"))
    assert [name for name in named if not any(file.match(name) for file in files)] == []


@pytest.mark.skipif(pydantic.VERSION.startswith("2.9."), reason="it words a schema differently")
def test_the_generated_reference_is_current():
    for name, make in runpy.run_path(ROOT / "docs/make_reference.py")["FILES"].items():
        assert (ROOT / "docs" / name).read_text("utf-8") == make(), "run `make reference`"


def test_the_schema_accepts_the_packaged_configs_and_catches_a_misspelling():
    schema = json.loads((ROOT / "docs/config.schema.json").read_text("utf-8"))
    validator = jsonschema.validators.validator_for(schema)
    validator.check_schema(schema)
    for name in packaged_configs():
        validator(schema).validate(Document.read(name).data)
    with pytest.raises(jsonschema.ValidationError):
        validator(schema).validate({"logging": {"policy": {"epsilom": 0.1}}})
