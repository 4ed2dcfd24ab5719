#!/usr/bin/env bash
# Build a self-contained wheel in dist/, for Python 3.10 (or the named version) and later
stable_abi=3.12 # One module serves this Python and every later one. Each earlier one needs its own.
older=(3.10 3.11)
if (($# > 0)); then
  [[ $1 =~ ^3\.[1-9][0-9]$ ]] || { echo "./dev package: found '$1', expected a Python version from 3.10 on" >&2 && exit 2; }
  older=()
  for minor in $(seq "${1#3.}" $((${stable_abi#3.} - 1))); do older+=("3.$minor"); done
fi

targets=(layerscope python_module)
for version in "${older[@]}"; do
  headers=".cache/python$version"
  if [[ ! -f $headers/include/python$version/Python.h ]]; then
    "$LAYERSCOPE_CONDA" create --yes --quiet --no-deps --prefix "$PWD/$headers" \
      --override-channels --channel conda-forge "python=$version" >&2
  fi
  targets+=("python_module_$version")
done
cmake --preset release --log-level=WARNING >&2
./dev build "${targets[@]}"
python python/packaging/make_wheel.py "${LAYERSCOPE_DIST:-dist}" "${older[@]}"
