# Bash completion for @@program, made from its --help.

# Sets the caller's variables to what may follow the command $1, or come before any.
_@@{program}_grammar() {
    case $1 in
@@cases
    esac
}

_@@program() {
    local -A options
    local choices directories current=$2 command= operands=0 expected=flag word i
    _@@{program}_grammar ''
    for ((i = 1; i < COMP_CWORD; i++)); do
        word=${COMP_WORDS[i]}
        if [[ $word == = ]]; then
            continue
        elif [[ $word == : ]]; then # bash cuts HOST:PORT into three words
            expected=text
        elif [[ $expected != flag ]]; then
            expected=flag
        elif [[ $word == -* ]]; then
            expected=${options[$word]:-flag}
        elif [[ -z $command ]]; then
            command=$word
            _@@{program}_grammar "$command"
        else
            operands=$((operands + 1))
        fi
    done

    local what=()
    if [[ $expected == file || $expected == directory ]]; then
        what=(-A "$expected")
    elif [[ $expected == text || ${COMP_WORDS[COMP_CWORD]} == : ]]; then
        return
    elif [[ $current == -* || -z $command$choices ]]; then
        what=(-W "${!options[*]}")
    elif ((operands == 0)); then
        what=(-W "$choices")
    elif ((directories)); then
        what=(-A directory)
    else
        return
    fi
    [[ ${what[0]} != -A ]] || compopt -o filenames 2>/dev/null
    mapfile -t COMPREPLY < <(compgen "${what[@]}" -- "$current")
}

complete -F _@@program @@program
