"""Work that a command does once in its process, and that the tests would do thousands of times."""

import gc
from functools import cache

import botocore.session
import typer.main

from heldout.cli import main


def cache_start_up_work():
    # Every new session would parse the description of S3 again, which is most of an S3 command.
    botocore.session.create_loader = cache(botocore.session.create_loader)
    # Building a command and the validators of its options is a quarter of any other command.
    main.build_cli_app = cache(main.build_cli_app)
    typer.main.get_command = cache(typer.main.get_command)


def collect_garbage_less_often():
    """Stop the collector from scanning every imported module again and again."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(20_000)
