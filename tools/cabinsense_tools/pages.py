"""Self-contained HTML pages. Every value is escaped, and only the page's own script may run."""

import base64
import secrets
from pathlib import Path

import jinja2

from cabinsense_tools.files.outputs import writing

# Okabe and Ito's colours, which stay apart for colour-blind readers.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#555555", "#b8a800")


def data_url(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def write_page(path: Path, template: str, failed: bool, **values: object) -> None:
    """`failed` says that some inputs are missing from the page, so that an earlier one is kept."""
    loader = jinja2.PackageLoader("cabinsense_tools")
    pages = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    pages.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    with writing(path, failed=lambda: failed) as file:
        file.writelines(pages.get_template(template).generate(nonce=secrets.token_hex(16), **values))
