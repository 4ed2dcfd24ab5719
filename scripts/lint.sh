#!/usr/bin/env bash
# Check formatting, lint and types: of everything, or of the named C++ and Python files
if (($# > 0)); then
  files=("$@")
else
  mapfile -t files < <(git ls-files --cached --others --exclude-standard)
fi
matching() { printf '%s\n' "${files[@]}" | grep -E "$1" || true; }

matching '\.(cpp|h)$' | xargs -r clang-format --dry-run --Werror
matching '\.pyi?$' | xargs -r ruff format --check --quiet
matching '\.pyi?$' | xargs -r ruff check --quiet
matching '\.pyi?$' | { grep -v '^tests/' || true; } | xargs -r mypy --no-error-summary
if (($# == 0)) && [[ -f web/package.json ]]; then
  [[ -d web/node_modules ]] || npm --prefix web ci --no-audit --no-fund
  npm --prefix web run --silent lint
fi
tidy() { xargs -r -n 1 -P "$(getconf _NPROCESSORS_ONLN)" clang-tidy --quiet --config-file=.clang-tidy -p "$1"; }
if (($# > 0)); then
  cmake --preset files --log-level=WARNING >&2
  matching '\.cpp$' | tidy build/files
else
  cmake --preset folders --log-level=WARNING >&2
  cmake --build build/folders --target src/report/web/page.cpp >&2
  sed -n 's/^ *"file": "\(.*\)",$/\1/p' build/folders/compile_commands.json | grep -Ev '/nb_combined\.cpp$' | sort -u |
    tidy build/folders
fi
echo "lint: clean"
