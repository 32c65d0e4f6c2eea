"""The program's start. It imports nothing before Ctrl-C can be caught."""

import sys


def main() -> None:
    try:
        from envfit.cli import main as cli

        cli.main()
    except KeyboardInterrupt:
        sys.stderr.write("Interrupted.\n")
        sys.exit(130)


if __name__ == "__main__":
    main()
