#include <cstdio>
#include <map>
#include <memory>

#include "base/text.h"
#include "cli/command.h"

namespace layerscope::cli {
namespace {

// Each script reads the commands and flags from the help, so it cannot fall out of date. In help, a line that offers
// something begins with two blanks and a command, or with flags.
constexpr const char* bash_completion = R"sh(_layerscope() {
  local current=${COMP_WORDS[COMP_CWORD]} command=("${COMP_WORDS[0]}") word offers
  _layerscope_commands() { "${command[@]}" --help 2>/dev/null | sed -n '/^SUBCOMMANDS/,$s/^  \([a-z][a-z0-9]*\).*/\1/p'; }
  offers=$(_layerscope_commands)
  for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
    grep -qxF -e "$word" <<<"$offers" || break
    command+=("$word")
    offers=$(_layerscope_commands)
  done
  if [[ $current == -* ]]; then
    offers=$("${command[@]}" --help-all 2>/dev/null | grep -E '^ {2,10}-' | grep -oE -e '--[A-Za-z0-9_-]+')
  fi
  mapfile -t COMPREPLY < <(compgen -W "$offers" -- "$current" | sort -u)
}
complete -o default -F _layerscope PROGRAMS
)sh";

constexpr const char* zsh_completion = R"sh(#compdef PROGRAMS
_layerscope_commands() { "$@" --help 2>/dev/null | sed -n '/^SUBCOMMANDS/,$s/^  \([a-z][a-z0-9]*\).*/\1/p' }
_layerscope() {
  local word
  local -a command=("$words[1]") offers=($(_layerscope_commands "$words[1]"))
  for word in "${(@)words[2,CURRENT-1]}"; do
    (( ${offers[(Ie)$word]} )) || break
    command+=("$word")
    offers=($(_layerscope_commands "${command[@]}"))
  done
  if [[ $words[CURRENT] == -* ]]; then
    offers=($("${command[@]}" --help-all 2>/dev/null | grep -E '^ {2,10}-' | grep -oE -e '--[A-Za-z0-9_-]+'))
  fi
  if (( $#offers )); then compadd -a offers; else _files; fi
}
if [[ $funcstack[1] == _layerscope ]]; then _layerscope; else compdef _layerscope PROGRAMS; fi
)sh";

constexpr const char* fish_completion = R"sh(function __layerscope_commands
    $argv --help 2>/dev/null | sed -n '/^SUBCOMMANDS/,$s/^  \([a-z][a-z0-9]*\).*/\1/p'
end
function __layerscope_offers
    set -l words (commandline -opc)
    set -l command $words[1]
    for word in $words[2..-1]
        contains -- $word (__layerscope_commands $command); or break
        set -a command $word
    end
    if string match -q -- '-*' (commandline -ct)
        $command --help-all 2>/dev/null | grep -E '^ {2,10}-' | grep -oE -e '--[A-Za-z0-9_-]+'
    else
        __layerscope_commands $command
    end
end
complete -c PROGRAMS -a '(__layerscope_offers)'
)sh";

}  // namespace

Action define_completion(Flags& flags) {
  auto shell = std::make_shared<std::string>();
  flags.option("shell", *shell, "SHELL", "bash, zsh or fish");
  flags.required();
  flags.choices({"bash", "zsh", "fish"});
  return [shell](Progress&) {
    const std::map<std::string, const char*> scripts = {
        {"bash", bash_completion}, {"zsh", zsh_completion}, {"fish", fish_completion}};
    std::string programs = "layerscope";
    for (const Command& command : all_commands()) {
      if (!command.program.empty()) programs += (*shell == "fish" ? " -c " : " ") + command.program;
    }
    std::fputs(replace_all(scripts.at(*shell), "PROGRAMS", programs).c_str(), stdout);
    return 0;
  };
}

}  // namespace layerscope::cli
