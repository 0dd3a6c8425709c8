"""The layout of `--help`, without the Python type names that typer would show."""

from typing import Any, Literal, get_args, get_origin

from typer.core import TyperCommand, TyperGroup


class CommandWithTypelessHelp(TyperCommand):
    def get_help(self, ctx: Any) -> str:
        _hide_type_names_in_help(self, ctx)
        return super().get_help(ctx)

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [piece.strip("{}") for piece in super().collect_usage_pieces(ctx)]


class CommandGroupWithTypelessHelp(TyperGroup):
    def get_help(self, ctx: Any) -> str:
        _hide_type_names_in_help(self, ctx)
        return super().get_help(ctx)


def format_option_help_metavar(command: Any, parameter: Any) -> str:
    """Return what help shows after an option's name: its choices, or a word such as FILE."""
    annotations = getattr(command.callback, "__annotations__", {})
    if choices := _list_literal_type_choices(annotations.get(parameter.name)):
        return "|".join(choices)
    if parameter.param_type_name == "argument" or parameter.is_flag:
        return ""
    return str(parameter.metavar or parameter.opts[0].rpartition("-")[2].upper())


def _list_literal_type_choices(annotation: object) -> list[str]:
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for inner in get_args(annotation) for choice in _list_literal_type_choices(inner)]


def _hide_type_names_in_help(command: TyperCommand | TyperGroup, context: Any) -> None:
    # typer has no setting for this. It asks each parameter for its label through this method.
    for parameter in command.get_params(context):
        label = format_option_help_metavar(command, parameter)
        vars(parameter)["display_type_rich"] = lambda ctx, label=label: label
