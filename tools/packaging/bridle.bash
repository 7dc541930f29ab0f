# shellcheck shell=bash
# Bash completion for bridle. The program itself knows its verbs, options and jobs.

_bridle() {
  local typed=${COMP_WORDS[COMP_CWORD]} lines
  [[ $typed == = ]] && typed=
  mapfile -t lines < <("${1/#\~/$HOME}" complete -- "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
  COMPREPLY=()
  case ${lines[0]-} in
    words)
      lines=("${lines[@]:1}")
      COMPREPLY=("${lines[@]%%$'\t'*}")
      ;;
    files) compopt -o default ;;
    directories) compopt -o dirnames ;;
    command\ *)
      local start=${lines[0]#command }
      if declare -F _command_offset >/dev/null; then
        _command_offset "$start"
      elif ((start == COMP_CWORD)); then
        compopt -o filenames
        mapfile -t COMPREPLY < <(compgen -c -- "$typed")
      else
        compopt -o default
      fi
      ;;
  esac
}

complete -F _bridle bridle
