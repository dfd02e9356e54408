"""Fills in a manual page. Its template holds what --help does not say."""

import os
import time
from pathlib import Path
from string import Template

from helptext import Help, Paragraph, Program

# Left alone, roff would print these in forms that cannot be pasted into a shell.
ESCAPES = str.maketrans({"\\": r"\e", "-": r"\-", "'": r"\(aq", "`": r"\(ga", "^": r"\(ha"})


def roff(text: str) -> str:
    return (r"\&" if text.startswith(".") else "") + text.translate(ESCAPES)


def paragraph_lines(paragraph: Paragraph) -> list[str]:
    lines = [".PP", *map(roff, paragraph.prose)] if paragraph.prose else []
    for item in paragraph.items:
        term = roff(item.term.removesuffix(item.value).strip())
        value = rf" \fI{roff(item.value)}\fR" if item.value else ""
        lines += [".TP", rf"\fB{term}\fR{value}", roff(item.meaning)]
    if paragraph.examples:
        lines += [".PP", ".RS 4", ".EX", *map(roff, paragraph.examples), ".EE", ".RE"]
    return lines


def body(text: Help) -> list[str]:
    shown = [p for p in text.paragraphs if p.heading != "Commands"]
    return [line for paragraph in shown for line in paragraph_lines(paragraph)]


def command_lines(command: Help) -> list[str]:
    synopsis = rf"\fB{roff(command.usage)}\fR"
    return [f".SS {command.name}", synopsis, ".PP", roff(command.summary), *body(command)]


def write(program: Program) -> str:
    template = Path(__file__).with_name(f"{program.help.name}.man")
    seconds = int(os.environ.get("SOURCE_DATE_EPOCH", time.time()))
    page = Template(template.read_text()).substitute(
        date=time.strftime("%Y-%m-%d", time.gmtime(seconds)),
        version=program.version,
        usage=roff(program.help.usage),
        options="\n".join(body(program.help)).removeprefix(".PP\n"),
        commands="\n".join(line for each in program.commands for line in command_lines(each)),
    )
    return page.rstrip()
