"""The server of the labelling page, which answers only this computer."""

import json
import secrets
import socket
import threading
import warnings
import webbrowser
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ...data.atomic import check_output
from ...data.columns import STANDARD_LABELS, name_key
from ...data.labels import read_label_names
from ...data.objects import Data, takes_objects
from ...data.options import DEFAULT_OPTIONS, ReadOptions
from ...data.rows import Dataset, read_rows
from ...data.sheet import Sheet
from ...data.writers import EXCEL_CHARS, choose_format
from ...display.html import environment
from ...errors import TMNError, TMNWarning
from ...nn.device import one_thread
from ..suggest import draw_rows, nothing_left
from .session import Session

_HOST = "127.0.0.1"
_ACTIONS = ("status", "next", "answer", "skip", "rename", "search", "groups", "review")
"""The methods of `Session` that the page calls, as POST /api/NAME with keywords in JSON."""
_HEADERS = {
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


@takes_objects("file", "label_names")
def label(
    file: Data,
    sheet: str | Path,
    *,
    label_names: Data = None,
    port: int = 0,
    browser: bool = True,
    multi_label: bool = False,
    lang: str = "en",
    teacher: str = "auto",
    seed: int = 0,
    gpu_id: int = -1,
    options: ReadOptions = DEFAULT_OPTIONS,
    log: Callable[[str], None] = print,
) -> None:
    """Serve the labelling page until Ctrl-C.

    Args:
        file: The texts.
        sheet: The .csv, .xlsx, .jsonl or .parquet file that holds the answers. It is the same
            table that `suggest` writes, and need not exist.
        label_names: A file of labels, with or without descriptions.
        port: By default, any free one.
        browser: Whether to open the page.
        multi_label: Whether a text can have several labels. The page has a switch for it too.
        lang: The texts' language, which chooses the encoder.
        teacher: A sentence encoder, "auto", or "none" to go by words with no download.
        seed: For all random choices.
        gpu_id: Where the encoder runs: a GPU's number, or -1 for the CPU.
        options: How to read `file`.
        log: Called with messages, among them the page's address.
    """
    kind = choose_format(Path(sheet))
    check_output(sheet, file, label_names, keeps_labels=True)
    names = read_label_names(label_names) if label_names else {}
    log(f"Reading {file}")
    data = read_rows(file, options, require_labels=False)
    log(str(data.summary))
    order = draw_rows(data, [], seed)
    if kind == "excel":  # A character can take two of a cell's units.
        order = [row for row in order if 2 * len(data.rows[row].text) <= EXCEL_CHARS]
    if not order:
        raise nothing_left(data)
    answers = Sheet(Path(sheet), data, options, list(names))
    if copied := answers.missing_input_labels():
        answers.save(copied)
        log(f"Copied the labels of {len(copied):,} rows from {file} to {sheet}")
    command = _train_command(file, sheet, data, options, lang, teacher)
    if multi_label:
        command.append("--multi-label")
    session = Session(
        data,
        answers,
        order,
        names,
        names_file=_path_of(label_names),
        command=command,
        multi_label=multi_label,
        seed=seed,
    )
    template, source = environment().get_template("label.html"), Path(str(file)).name
    page = template.render(title=f"Label {source}", source=source, sheet=str(sheet))

    def report(message: str) -> None:
        session.message = message
        log(message)

    # The sheet is read after every answer, and would repeat its warnings each time.
    with (
        _serve(session, page, port) as address,
        warnings.catch_warnings(),
        suppress(KeyboardInterrupt),
    ):
        warnings.simplefilter("ignore", TMNWarning)
        log(f"The page is at {address}\nEvery answer is saved in {sheet}. Stop with Ctrl-C.")
        log(f"To train the final model, run: {session.command}")
        if browser:
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        session.prepare(lang=lang, teacher=teacher, gpu_id=gpu_id, log=report)
        with one_thread(numpy_too=True):
            while True:
                if session.changed.wait(1):
                    session.refit()


def _path_of(data: Data) -> str | None:
    """Return the name of a file that another command could read too, or else None."""
    return str(data) if isinstance(data, str | Path) and data != "-" else None


def _train_command(
    file: Data, sheet: str | Path, data: Dataset, options: ReadOptions, lang: str, teacher: str
) -> list[str]:
    """Spell out the command that trains on the sheet, and reads the files as they are read here."""
    words = ["spacy-tmn", "train", str(sheet), "out"]
    if unlabelled := _path_of(file):
        words += ["--unlabelled", unlabelled]
    if options.text_columns:
        words += [f"--text-column={column}" for column in data.text_columns]
    if set(map(name_key, data.records[0].fields)) & (set(STANDARD_LABELS) - {"label"}):
        words += ["--label-column", "label"]
    if options.label_separator:
        words += ["--label-separator", options.label_separator]
    words += [f"--missing-label={mark}" for mark in options.missing_labels]
    if lang != "en":
        words += ["--lang", lang]
    if teacher.lower() == "none":
        words += ["--embeddings", "none"]
    elif teacher != "auto":
        words += ["--teacher", teacher]
    return words


@contextmanager
def _serve(session: Session, page: str, port: int) -> Iterator[str]:
    """Serve from another thread until the block ends, and yield the page's address."""
    import uvicorn

    try:
        listener = socket.create_server((_HOST, port))
    except (OSError, OverflowError) as error:
        raise TMNError(f"Cannot listen on port {port} ({error}). Give another --port.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    port, token = listener.getsockname()[1], secrets.token_urlsafe()
    app = _make_app(session, page, port, token)
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False, ws="none"))
    thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
    thread.start()
    try:
        yield f"http://{_HOST}:{port}/?token={token}"
    finally:
        server.should_exit = True
        thread.join()


def _make_app(session: Session, page: str, port: int, token: str) -> Any:
    from starlette.applications import Starlette
    from starlette.concurrency import run_in_threadpool
    from starlette.requests import Request
    from starlette.responses import Response
    from starlette.routing import Route

    def reply(content: Any, status: int = 200) -> Response:
        return Response(json.dumps(content), status, _HEADERS, "application/json")

    async def respond(request: Request) -> Response:
        # Another Host is a web site whose name has been pointed at this computer.
        host, given = request.headers.get("host"), request.query_params.get("token", "")
        if (
            host not in (f"{_HOST}:{port}", f"localhost:{port}")
            or request.headers.get("origin") not in (None, f"http://{host}")
            or not secrets.compare_digest(given.encode(), token.encode())
        ):
            return reply({"error": "Open the address that `spacy-tmn label` has printed."}, 403)
        if (request.method, request.url.path) == ("GET", "/"):
            return Response(page, 200, _HEADERS, "text/html")
        action = request.url.path.removeprefix("/api/")
        if request.method != "POST" or action not in _ACTIONS:
            return reply({"error": "There is no such page."}, 404)
        if action != "status" and not session.is_ready:
            return reply({"error": "The file is still being read."}, 503)
        try:
            keywords = await request.json()
            return reply(await run_in_threadpool(getattr(session, action), **keywords))
        except (TMNError, OSError) as error:
            return reply({"error": str(error)}, 409)
        except (TypeError, KeyError, ValueError, AttributeError) as error:
            return reply({"error": f"This request makes no sense: {error!r}"}, 400)

    return Starlette(routes=[Route("/{path:path}", respond, methods=["GET", "POST"])])
