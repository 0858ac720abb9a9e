import re
from pathlib import Path

import pytest

import zoo

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("zoo/presets/*/*.md")]


@pytest.mark.parametrize("page", ["README.md", "docs/reading.md", "docs/migrating.md"])
def test_a_pages_examples_run(page, shipped, monkeypatch, capsys, tmp_path):
    monkeypatch.setattr(zoo, "load", lambda: shipped)
    monkeypatch.setattr(shipped, "xla", False)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    exec("".join(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)), {})
    assert "boiler room" in capsys.readouterr().out


def test_every_link_leads_somewhere():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]
                assert anchor in anchors, (page, anchor)
