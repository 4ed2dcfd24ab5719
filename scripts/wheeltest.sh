#!/usr/bin/env bash
# Install from the wheel and from the last commit into plain virtual environments, and inspect a model with each
root="$PWD"
work="$(mktemp -d)"
trap 'rm -rf "$work"' EXIT

# The user's own Python where it is new enough, as conda's brings a newer libstdc++ than most systems have.
plain_path="${PATH//"$LAYERSCOPE_ENV/bin:"/}"
python="$(PATH="$plain_path" python3 -c 'import ensurepip, sys; assert sys.version_info >= (3, 10); print(sys.executable)' \
  2>/dev/null || type -P python)"

# check NAME PYTHON REQUIREMENT
check() {
  local venv="$work/$1"
  "$2" -m venv "$venv"
  PATH="$plain_path" "$venv/bin/pip" install --quiet --no-compile --disable-pip-version-check "$3" onnx onnxruntime
  for order in first last; do
    (cd "$work" && env -i HOME="$work" PATH="$venv/bin:/usr/bin:/bin" \
      python "$root/tests/python/use_installed.py" "$order" "$root/../shared/data/models/mnist")
  done
}

LAYERSCOPE_DIST="$work" ./dev package
check wheel "$python" "$work"/*.whl
check git "$LAYERSCOPE_ENV/bin/python" "git+file://$root"
