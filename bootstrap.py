"""Set up `.venv` in this checkout, then run a command in it: `python3 bootstrap.py pytest`.

It needs only Python and pip. uv does the installing, and finds or fetches a Python that is new enough.
"""

from __future__ import annotations

import hashlib
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT, INSTALLER = ROOT / ".venv", ROOT / ".uv"
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")
EXTRAS = "dask,dev,docs,notebooks,benchmarks"


def install() -> None:
    stamp = ENVIRONMENT / "installed"
    wanted = hashlib.sha256((ROOT / "pyproject.toml").read_bytes()).hexdigest()
    if stamp.exists() and stamp.read_text() == wanted:
        return
    print("Installing into .venv (a minute or two, once) ...", file=sys.stderr, flush=True)
    if not (INSTALLER / "uv").exists():
        subprocess.run([sys.executable, "-m", "pip", "install", "-qq", "--target", INSTALLER, "uv"], check=True)
    uv = next(INSTALLER.glob("*/uv.exe" if os.name == "nt" else "bin/uv"))
    python = sys.executable if (3, 12) <= sys.version_info < (3, 16) else ">=3.12,<3.16"
    subprocess.run([uv, "venv", "--quiet", "--allow-existing", "--python", python, ENVIRONMENT], check=True)
    options = ["--quiet", "--compile-bytecode", "--python", str(ENVIRONMENT)]
    subprocess.run([uv, "pip", "install", *options, "--editable", f".[{EXTRAS}]"], check=True, cwd=ROOT)
    # uv leaves an editable package uncompiled.
    subprocess.run([PROGRAMS / "python", "-m", "compileall", "-q", "bayesmix"], check=True, cwd=ROOT)
    stamp.write_text(wanted)


def main(command: list[str]) -> int:
    try:
        install()
    except subprocess.CalledProcessError as error:
        return error.returncode
    if not command:
        return 0
    os.environ["PATH"] = f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}"
    if os.name == "nt":
        return subprocess.call([str(PROGRAMS / command[0]), *command[1:]])
    os.execvp(command[0], command)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
