"""Reads what blobd and blobctl print for --help."""

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

# An option with its value, or a word, and then what it means.
ITEM = re.compile(r"  ((?:-\w, )?--[\w-]+(?: [A-Z][A-Z,.|:]*(?= ))?|[a-z]+(?=  )) +(\S.*)")


@dataclass
class Item:
    term: str
    meaning: str

    @property
    def option(self) -> str | None:
        match = re.search(r"--[\w-]+", self.term)
        return match[0] if match else None

    @property
    def value(self) -> str:
        """Such as FILE. Empty for a flag."""
        return self.term.partition(self.option or self.term)[2].strip()


@dataclass
class Paragraph:
    """Prose, or a list of items, or else examples. `heading` is a first line such as "Options:"."""

    heading: str
    prose: list[str]
    items: list[Item]
    examples: list[str]


@dataclass
class Help:
    name: str
    usage: str
    summary: str
    paragraphs: list[Paragraph]

    @property
    def options(self) -> list[Item]:
        return [item for part in self.paragraphs for item in part.items if item.option]

    @property
    def actions(self) -> list[str]:
        """The words that may come first, as in `job list | show ID`."""
        return re.findall(r"(?:^\S+ \S+|\s\|) ([a-z]+)\b", self.usage)


@dataclass
class Program:
    help: Help
    version: str
    commands: list[Help]


def read_paragraph(text: str) -> Paragraph:
    lines = text.splitlines()
    has_heading = lines[0].endswith(":") and lines[-1].startswith("  ")
    paragraph = Paragraph(lines.pop(0)[:-1] if has_heading else "", [], [], [])
    for line in lines:
        if not line.startswith("  "):
            paragraph.prose.append(line)
        elif line.startswith("   ") and paragraph.items:
            paragraph.items[-1].meaning += " " + line.strip()
        elif match := ITEM.fullmatch(line):
            paragraph.items.append(Item(*match.groups()))
        else:
            paragraph.examples.append(line[2:])
    return paragraph


def read_help(path: Path, *command: str) -> Help:
    text = subprocess.check_output([path, *command, "--help"], text=True)
    usage, summary, rest = re.split(r"\n+", text.removeprefix("Usage: "), maxsplit=2)
    rest = rest.partition("Options of every command:")[0]
    paragraphs = [read_paragraph(part) for part in re.split(r"\n\n+", rest) if part.strip()]
    return Help(command[0] if command else path.name, usage, summary, paragraphs)


def read_program(path: Path) -> Program:
    main = read_help(path)
    names = [item.term for p in main.paragraphs if p.heading == "Commands" for item in p.items]
    version = subprocess.check_output([path, "--version"], text=True).split()[-1]
    return Program(main, version, [read_help(path, name) for name in names])
