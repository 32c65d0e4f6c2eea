"""The program's start. It imports nothing before Ctrl-C can be caught."""

import gc
import sys


def main() -> None:
    # Most of what a command makes lives until it ends, so searching it for garbage is time lost.
    gc.set_threshold(100_000)
    try:
        from envfit.cli import main as cli

        cli.main()
    except KeyboardInterrupt:
        sys.stderr.write("Interrupted.\n")
        sys.exit(130)
    finally:
        gc.freeze()  # the interpreter would search it once more on its way out


if __name__ == "__main__":
    main()
