"""The entry point of the R subprocess, which runs serve.R. It avoids numpy, to start quickly."""

import os
from pathlib import Path

lazy from rpy2 import rinterface
lazy from rpy2.rinterface_lib import callbacks, embedded

lazy from costcut.rbridge.process import find_rscript


def _start_embedded_r() -> None:
    """Initialize R in this process, with its console output on stdout and its warnings dropped."""
    embedded.set_initoptions(("costcut", "--quiet", "--no-save", "--no-restore", "--no-init-file"))
    callbacks.consolewrite_print = lambda text: os.write(1, text.encode())
    callbacks.consolewrite_warnerror = lambda _: None
    callbacks.consoleread = lambda _: ""
    rinterface.initr(interactive=False)


def main() -> None:
    """Run serve.R in rpy2, or replace this process with Rscript if rpy2 cannot load R."""
    server_path = Path(os.environ["COSTCUT_R_SOURCE_DIRECTORY"], "serve.R")
    try:
        _start_embedded_r()
    except Exception:  # rpy2 3.6 can be installed beside R 4.2, but cannot load it.
        os.environ["COSTCUT_R_BACKEND"] = "Rscript"
        os.execv(find_rscript(), ["Rscript", "--no-init-file", str(server_path)])
    rinterface.evalr(server_path.read_text("utf-8"))


if __name__ == "__main__":
    main()
