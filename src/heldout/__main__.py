import gc
import sys


def main() -> None:
    # Looking for cycles among what is imported, on the way in and out, is a tenth of a start.
    gc.disable()
    try:
        from heldout.cli import main as cli

        cli.main()
    except KeyboardInterrupt:
        sys.exit(130)
    finally:
        gc.freeze()


if __name__ == "__main__":
    main()
