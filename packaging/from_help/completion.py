"""Completion scripts. They never contact a server, so they offer no table names."""

import re
import shlex
from pathlib import Path
from string import Template

from helptext import Help, Item, Program

# What to offer for an option's value, by the name that --help gives it.
PATHS = {"FILE": "file", "DIR": "directory", "LOCATION": "directory"}
ZSH_ACTIONS = {"file": "_files", "directory": "_files -/", "": " "}


class Script(Template):
    delimiter = "@@"


def fill(shell: str, program: Program, **parts: str) -> str:
    template = Path(__file__).with_name(f"completion.{shell}").read_text()
    return Script(template).substitute(program=program.help.name, **parts).rstrip()


def options_of(program: Program, command: Help) -> list[Item]:
    """After a command, --version is the command's own option or none."""
    general = [item for item in program.help.options if item.option != "--version"]
    return list({item.option: item for item in general + command.options}.values())


def takes_directory(command: Help) -> bool:
    return "DIR" in re.split(r" [-\[]", command.usage)[0].split()


def bash_settings(options: list[Item], words: list[str], directories: bool) -> str:
    kinds = [PATHS.get(item.value, "text" if item.value else "flag") for item in options]
    table = " ".join(f"[{item.option}]={kind}" for item, kind in zip(options, kinds, strict=True))
    return f"options=({table}) choices='{' '.join(words)}' directories={int(directories)}"


def write_bash(program: Program) -> str:
    cases = [
        f"{each.name}) "
        + bash_settings(options_of(program, each), each.actions, takes_directory(each))
        for each in program.commands
    ]
    names = [command.name for command in program.commands]
    cases.append("*) " + bash_settings(program.help.options, names, False))
    return fill("bash", program, cases="\n".join(f"    {case} ;;" for case in cases))


def zsh_option(item: Item) -> str:
    meaning = re.sub(r"([][\\:])", r"\\\1", item.meaning)
    repeat = "*" if "may be repeated" in item.meaning else ""
    if not item.value:
        return f"{item.option}[{meaning}]"
    value = item.value.replace(":", r"\:")
    return f"{repeat}{item.option}=[{meaning}]:{value}:{ZSH_ACTIONS[PATHS.get(item.value, '')]}"


def zsh_words(words: list[str], indent: int) -> str:
    return (" \\\n" + " " * indent).join(map(shlex.quote, words))


def zsh_case(program: Program, command: Help) -> str:
    specs = [zsh_option(item) for item in options_of(program, command)]
    if command.actions:
        specs.append(f"1:action:({' '.join(command.actions)})")
    # An empty list, since a mere message would keep zsh from offering options in its place.
    specs.append("*:operand:" + ("_files -/" if takes_directory(command) else "()"))
    return f"    {command.name})\n        _arguments -S {zsh_words(specs, 12)} ;;"


def write_zsh(program: Program) -> str:
    specs = [zsh_option(item) for item in program.help.options]
    if program.commands:
        specs += ["(-)1: :->command", "(-)*:: :->operands"]
    return fill(
        "zsh",
        program,
        options=zsh_words(specs, 4),
        commands=zsh_words([f"{c.name}:{c.summary.rstrip('.')}" for c in program.commands], 8),
        cases="\n".join(zsh_case(program, command) for command in program.commands),
    )
