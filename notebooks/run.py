"""Execute the lessons, and fail on any error or warning.

python notebooks/run.py [--save] [NOTEBOOK ...]
"""

import argparse
import base64
import io
import os
import sys
import tempfile
import time
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbformat import NotebookNode
from PIL import Image
from traitlets.config import Config

SECONDS_A_CELL = 900


def execute(path: Path) -> NotebookNode:
    notebook = nbformat.read(path, as_version=4)
    # Lessons write files, which must not land in the checkout.
    with tempfile.TemporaryDirectory() as folder:
        # The kernel warns of unencrypted TCP, so use socket files where they exist.
        transport = {"transport": "ipc", "ip": f"{folder}/kernel"} if os.name == "posix" else {}
        NotebookClient(
            notebook,
            timeout=SECONDS_A_CELL,
            record_timing=False,
            resources={"metadata": {"path": folder}},
            config=Config(KernelManager=Config(transport)),
        ).execute()
    return notebook


def remove_standard_error(notebook: NotebookNode) -> str:
    """Take out what went to standard error, such as progress bars, and return its text."""
    text = ""
    for cell in notebook.cells:
        for output in [output for output in cell.get("outputs", ()) if output.get("name") == "stderr"]:
            text += output.text
            cell.outputs.remove(output)
    return text


def shrink_pictures(notebook: NotebookNode) -> None:
    """A chart has few colours, so a palette keeps its look in about a third of the bytes."""
    for cell in notebook.cells:
        for output in cell.get("outputs", ()):
            if "image/png" in output.get("data", {}):
                picture, smaller = Image.open(io.BytesIO(base64.b64decode(output.data["image/png"]))), io.BytesIO()
                picture.convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE).save(smaller, "png", optimize=True)
                output.data["image/png"] = base64.b64encode(smaller.getvalue()).decode()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("notebooks", nargs="*", type=Path, help="all lessons by default")
    parser.add_argument("--save", action="store_true", help="rewrite the stored output")
    arguments = parser.parse_args()
    for path in arguments.notebooks or sorted(Path(__file__).parent.glob("*.ipynb")):
        start = time.perf_counter()
        notebook = execute(path)
        if "Warning:" in (text := remove_standard_error(notebook)):
            sys.exit(f"{path.name} printed a warning:\n{text}")
        if arguments.save:
            shrink_pictures(notebook)
            nbformat.write(notebook, path)
        print(f"{path.name}: {time.perf_counter() - start:.0f} s", flush=True)


if __name__ == "__main__":
    main()
