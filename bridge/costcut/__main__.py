"""Entry point of `python -m costcut`."""

from costcut.cli.main import run_console_script

if __name__ == "__main__":
    run_console_script()
