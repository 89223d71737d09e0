"""Running a command in this process, which saves its start-up."""

from importlib import import_module

from click.testing import CliRunner


def invoke(line):
    """The exit status of `seisbench LINE`, and all that it printed. An error is raised."""
    name, *words = line.split()
    command = import_module(f"seisbench.cli.{name}").command
    result = CliRunner().invoke(command, words, standalone_mode=False, catch_exceptions=False)
    return result.return_value, result.output
