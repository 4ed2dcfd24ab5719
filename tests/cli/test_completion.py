"""The completion scripts, in the shells that are installed."""

import os
import shutil
import subprocess

import pytest
from support.product import BINARY

# Each prints the offers for the line in $LINE, one on each line.
DRIVERS = {
    "bash": 'source <(layerscope completion bash); read -ra COMP_WORDS <<<"$LINE";'
    'COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _layerscope; printf "%s\\n" "${COMPREPLY[@]}"',
    "zsh": "compdef() {}; compadd() { print -l -- ${(M)${(P)2}:#$words[CURRENT]*} };"
    "source <(layerscope completion zsh); words=(${=LINE}); CURRENT=$#words; _layerscope",
    "fish": "layerscope completion fish | source; complete -C $LINE",
}


@pytest.mark.parametrize("shell", [shell for shell in DRIVERS if shutil.which(shell)])
@pytest.mark.parametrize(
    ("line", "offers"),
    [
        ("layerscope insp", {"inspect"}),
        ("layerscope inspect model.onnx --letterb", {"--letterbox", "--letterbox-corner"}),
        ("layerscope rvc4 ana", {"analyze"}),
        ("vec_diff --exa", {"--exact"}),
    ],
)
def test_commands_and_flags_complete(tmp_path, shell, line, offers):
    environment = os.environ | {"PATH": f"{BINARY.parent}:{os.environ['PATH']}", "LINE": line}
    done = subprocess.run([shell, "-c", DRIVERS[shell]], env=environment, cwd=tmp_path, capture_output=True, text=True)
    assert set(done.stdout.split()) == offers, done.stderr
