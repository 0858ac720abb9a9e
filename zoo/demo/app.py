"""The Gradio page: paste or upload a text, ask, and watch it being read."""

import html
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import gradio

from incqa_keras import Answer
from zoo.demo import views

if TYPE_CHECKING:
    from incqa_keras.reading import Reader

MOST_CHARACTERS = 500_000  # the page shows them all, in every frame
FRAME = 0.25  # seconds
SLOW_FRAMES = 12  # the first slices get a frame each, so that a short text can be watched


def frames(reader: "Reader", question: str, text: str, read_all: bool) -> Iterator[tuple[str, ...]]:
    steps: list[tuple[int, Answer]] = []
    due = 0.0
    try:
        if len(text) > MOST_CHARACTERS:
            raise ValueError(
                f"This page takes {MOST_CHARACTERS:,} characters. incqa ask takes more."
            )
        for step in reader.trace(question, text, read_all=read_all):
            steps.append(step)
            if len(steps) <= SLOW_FRAMES:
                time.sleep(max(0, due - time.monotonic()))
            if time.monotonic() >= due or step[1].stop_reason != "reading":
                yield tuple(view(text, steps) for view in (views.verdict, views.plot, views.page))
                due = time.monotonic() + FRAME
    except ValueError as error:
        yield f'<p id="state" role="alert">{html.escape(str(error))}</p>', "", ""


def serve(reader: "Reader", port: int | None) -> None:
    """Serve the page on loopback, until interrupted."""

    def ask(question: str, text: str, read_all: bool) -> Iterator[tuple[str, ...]]:
        yield from frames(reader, question, text, read_all)

    with gradio.Blocks(title="incqa", analytics_enabled=False, delete_cache=(60, 60)) as page:
        gradio.HTML(f"<h1>Watch {html.escape(reader.model.name)} read</h1>")
        with gradio.Row():
            with gradio.Column(scale=2):
                question = gradio.Textbox(label="Question", max_lines=1)
                text = gradio.Textbox(label="Text", lines=12, max_lines=12)
                read_all = gradio.Checkbox(label="Read everything")
                with gradio.Row():
                    upload = gradio.UploadButton("Upload a text", type="binary")
                    button = gradio.Button("Ask", variant="primary")
            with gradio.Column(scale=3):
                shown = [gradio.HTML(padding=False) for _ in range(3)]
        upload.upload(_decoded, upload, text)
        triggers: list[Any] = [button.click, question.submit]
        gradio.on(triggers, ask, [question, text, read_all], shown, show_progress="hidden")
    _, url, _ = page.launch(
        server_name="127.0.0.1",
        server_port=port,
        share=False,
        ssr_mode=False,
        quiet=True,
        prevent_thread_lock=True,
        max_file_size=4 * MOST_CHARACTERS,
        theme=gradio.themes.Default(font="system-ui", font_mono="monospace"),  # no web fonts
        css=views.STYLE,
        footer_links=[],
    )
    print(f"Open {url} in a browser. Ctrl-C ends it.", flush=True)
    page.block_thread()


def _decoded(data: bytes) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeError:
        raise gradio.Error("That file is not UTF-8 text.", print_exception=False) from None
