import html
import re
import shutil

import pytest

from incqa_keras import Answer
from tests.helpers import FACT, FILLER, QUESTION, incqa
from zoo.demo import views

MARKUP = '<img src=x onerror="document.title=1"> ${1 + 1} {{2}} **bold** '


def test_the_page_shades_each_slice_and_keeps_markup_as_text():
    text = "a<b>c & d</b>e<f"
    steps = [
        (4, Answer(characters_read=4)),
        (8, Answer(characters_read=4)),
        (13, Answer(text[6:10], 6, 10, 0.5, 9, "confident")),
    ]
    page = views.page(text, steps).removeprefix(views.KEY)
    shades = re.findall(r'<span class="(\w+)">(.*?)</span>', page)
    assert [(kind, html.unescape(re.sub("<.*?>", "|", part))) for kind, part in shades] == [
        ("read", "a<b>"),
        ("skipped", "c |& |"),
        ("read", "|d<|/b>"),
        ("unread", "e<f"),
    ]
    assert "&amp; d&lt;</h2>" in views.verdict(text, steps)
    assert views.plot(text, steps).count(",60.0") == 1  # half way up


def test_in_a_browser(tmp_path):
    pytest.importorskip("gradio")
    playwright = pytest.importorskip("playwright.sync_api")
    chromium = shutil.which("chromium") or pytest.skip("chromium is not on PATH")
    text = f"{MARKUP}Café. {FILLER * 20}{FACT}{FILLER * 9}"
    (tmp_path / "notes.txt").write_text(text, encoding="utf-8-sig")
    with incqa("demo") as server, playwright.sync_playwright() as driver:
        try:
            url = re.search(r"http://127\.0\.0\.1:\d+", server.stdout.readline().decode())[0]
            page, elsewhere = driver.chromium.launch(executable_path=chromium).new_page(), []
            page.route(
                lambda address: not address.startswith(url),
                lambda route: (elsewhere.append(route.request.url), route.abort()),
            )
            page.goto(url)
            with page.expect_file_chooser() as chooser:
                page.get_by_text("Upload a text").click()
            chooser.value.set_files(tmp_path / "notes.txt")
            playwright.expect(page.get_by_label("Text", exact=True)).to_have_value(text)
            page.get_by_role("button", name="Ask").click()
            playwright.expect(page.locator("#state")).to_contain_text("empty", timeout=60_000)
            page.get_by_label("Question").fill(QUESTION)
            page.get_by_role("button", name="Ask").click()
            playwright.expect(page.locator("#state")).to_contain_text("Stopped", timeout=60_000)
            assert "boiler room" in page.locator(".page mark").inner_text()
            assert page.locator(".page").text_content() == text
            assert page.locator(".page .skipped").count() > 0
            assert (page.title(), elsewhere) == ("incqa", [])
        finally:
            server.kill()
