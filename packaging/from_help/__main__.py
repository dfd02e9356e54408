"""from_help man|bash|zsh PROGRAM

Prints a manual page or a completion script, made from the program's --help so that they agree.
"""

import sys
from pathlib import Path

import completion
import helptext
import manpage

WRITERS = {"man": manpage.write, "bash": completion.write_bash, "zsh": completion.write_zsh}

if len(sys.argv) != 3 or sys.argv[1] not in WRITERS:
    sys.exit(__doc__)
print(WRITERS[sys.argv[1]](helptext.read_program(Path(sys.argv[2]).absolute())))
