"""The command line. Each command imports what it needs when called, so that ``--help`` is instant."""

import re
from pathlib import Path
from typing import Any

import click

from .. import __version__

_PATH = click.Path(path_type=Path)


def one_line(error: BaseException) -> str:
    """The message, with the library's options spelled as the command's user gives them."""
    text = str(error)
    if isinstance(error, OSError) and error.filename:
        text = f"{error.strerror}: {error.filename}"
    elif not isinstance(error, ValueError | OSError | TypeError | ImportError):
        text = f"{type(error).__name__}: {text}"
    text = re.sub(r"(?<= )(overwrite|resume)=True\b", r"--\1", text)
    text = re.sub(r"(?<= )(area|dim)=(?=\.)", r"'\1' in the job file", text)
    return " ".join(" ".join([text, *getattr(error, "__notes__", [])]).split())


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit, click.Abort, BrokenPipeError):
            raise
        except Exception as error:
            if ctx.params["traceback"]:
                raise
            raise click.ClickException(one_line(error)) from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="xaihydro-grid")
@click.option("--traceback", is_flag=True, help="Show where an error arose.")
def main(traceback: bool) -> None:
    """Explain models of gridded climate and hydrology data, cell by cell."""


@main.command()
@click.option(
    "--out", type=_PATH, default="xaihydro-demo", show_default=True, metavar="DIR", help="The folder to fill."
)
def demo(out: Path) -> None:
    """Run an example that needs no download, and leave its job file to edit."""
    from .running import run_demo

    run_demo(out.expanduser())


@main.command()
@click.argument("job", type=_PATH)
@click.option("--overwrite", is_flag=True, help="Replace earlier results, once the new cube is whole.")
@click.option("--resume", is_flag=True, help="Continue an interrupted run.")
@click.option("--workers", type=click.IntRange(1, 1024), metavar="N", help="Use N processes on this machine.")
@click.option("--scheduler", metavar="ADDRESS", help="Use a running dask cluster.")
def run(job: Path, overwrite: bool, resume: bool, workers: int | None, scheduler: str | None) -> None:
    """Run a JOB file: write its cube, figures and report."""
    if workers and scheduler:
        raise ValueError("Give --workers or --scheduler, not both.")
    from .running import run_job

    run_job(job, overwrite=overwrite, resume=resume, workers=workers, scheduler=scheduler)


@main.command()
@click.argument("job", type=_PATH)
def check(job: Path) -> None:
    """Validate a JOB file, and estimate its time, memory and disk."""
    from .estimate import check_job

    check_job(job)


@main.command()
@click.argument("cube", type=_PATH)
def status(cube: Path) -> None:
    """Count the blocks of a CUBE that are done; exit with 1 until all are.

    A job file stands for its output.
    """
    from ..storage.progress import progress
    from .job import cube_of

    cube = cube_of(cube)
    state = progress(cube)
    word = "complete" if state.complete else "unfinished"
    click.echo(
        f"{cube} is {word}: {state.done} of {state.total} blocks done, {state.total - state.done} pending."
    )
    if not state.complete:
        raise click.exceptions.Exit(1)


@main.command()
@click.argument("cube", type=_PATH)
@click.option(
    "--out", "-o", type=_PATH, metavar="FILE", help="The page to write.  [default: CUBE's name, with .html]"
)
def report(cube: Path, out: Path | None) -> None:
    """Write the HTML report of a saved CUBE.

    A job file stands for its output.
    """
    from .job import cube_of
    from .running import report_cube

    cube = cube_of(cube)
    report_cube(cube, out or cube.with_suffix(".html"))
