import ast
import re
import subprocess
import sys

import pytest

from submarine_py import Reason, settings
from submarine_py.runtimes.yarn.routes import SERVICES_LACKS
from tests.support.manual import USERS_PAGES
from tests.support.parts import REPOSITORY

DOCS = REPOSITORY / "docs"


@pytest.mark.parametrize("page", sorted([*REPOSITORY.glob("*.md"), *DOCS.rglob("*.md")]), ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        text = (page.parent / target if target else page).read_text()
        headings = [
            re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in re.findall(r"^#+ (.*)", text, re.M)
        ]
        assert anchor in ["", *headings]


def test_every_end_reason_and_setting_is_in_the_manual():
    assert [reason for reason in Reason if f"`{reason}`" not in (DOCS / "troubleshooting.md").read_text()] == []
    names = [key.name.removeprefix("submarine.") for key in settings.KEYS]
    assert [name for name in names if f"`{name}`" not in (DOCS / "admin.md").read_text()] == []


def test_the_manual_lists_what_the_services_route_lacks():
    assert [lack.text for lack in SERVICES_LACKS if lack.text not in (DOCS / "contributing/sites.md").read_text()] == []


def test_the_command_reference_is_up_to_date():
    made = subprocess.check_output(
        [sys.executable, REPOSITORY / "scripts/command_reference.py"], text=True, timeout=120
    )
    assert (DOCS / "commands.md").read_text() == made, "Run: python scripts/command_reference.py > docs/commands.md"


def texts_in_the_source():
    """Each string, with … for the values in an f-string and for each %s."""
    for path in (REPOSITORY / "submarine_py").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.JoinedStr):
                yield "".join(part.value if isinstance(part, ast.Constant) else "…" for part in node.values)
            elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                yield re.sub(r"%s|{}", "…", node.value)


def test_troubleshooting_quotes_real_messages():
    symptoms = re.findall(r"^\| (.*?) \|", (DOCS / "troubleshooting.md").read_text(), re.MULTILINE)
    quotations, texts = re.findall(r'"(.*?)"', "\n".join(symptoms)), "\n".join(texts_in_the_source())
    assert quotations
    assert [quotation for quotation in quotations if quotation not in texts] == []


def test_the_users_pages_are_short():
    assert sum(len(page.read_text().split()) for page in USERS_PAGES) <= 16_000
