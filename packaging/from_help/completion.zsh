#compdef @@program
# Made from its --help.

local curcontext=$curcontext state state_descr line
local -A opt_args

_arguments -C -S @@options && return

case $state in
command)
    local -a known=(@@commands)
    _describe command known ;;
operands)
    case $words[1] in
@@cases
    esac ;;
*)
    return 1 ;;
esac
