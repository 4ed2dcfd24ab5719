"""Flags from a file, and help that starts with the common ones."""

import re

import pytest
from support.product import DIGITS, layerscope, load_result, shared

MODELS = [DIGITS / "float.onnx", DIGITS / "int8.onnx"]
SETTINGS = f"""# For this project
input = "{DIGITS / "inputs.npy"}"
limit = 5

[inspect]
limit = 3
no-timing = true
no_diagnose = false
include = ["conv1", "conv2"]
min_sqnr = 99

[fix]
budget = 5
"""


@pytest.mark.parametrize(("encoding", "line_end"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_a_file_gives_the_same_run_as_its_flags(tmp_path, encoding, line_end):
    (tmp_path / "my.toml").write_text(SETTINGS, encoding=encoding, newline=line_end)
    layerscope("inspect", *MODELS, "--config", tmp_path / "my.toml", "-o", tmp_path / "out", status=1)
    from_file = load_result(tmp_path / "out")
    flags = ["--limit", "3", "--no-timing", "--include", "conv1", "--include", "conv2", "--min-sqnr", "99"]
    layerscope("inspect", *MODELS, "--input", DIGITS / "inputs.npy", *flags, "-o", tmp_path / "out", status=1)
    assert from_file == load_result(tmp_path / "out") and from_file["samples"] == 3


def test_the_command_line_wins(tmp_path):
    (tmp_path / "my.toml").write_text(SETTINGS)
    layerscope("inspect", *MODELS, "--limit", 2, "--config", "my.toml", "--min-sqnr", 1, "-o", "out", cwd=tmp_path)
    assert load_result(tmp_path / "out")["samples"] == 2


@pytest.mark.parametrize("mean", ["10,20,30", "[10, 20, 30]", '"10,20,30"'])
def test_a_file_holds_required_arguments_and_lists_of_numbers(tmp_path, mean):
    zoo = shared("data/zoo/detector")
    lines = [f'model = "{zoo / "float.onnx"}"', f'input = "{zoo / "images"}"', "limit = 1", "include = images"]
    (tmp_path / "my.ini").write_text("\n".join([*lines, f"mean = {mean}", "scale = 1/255", "output = a"]))
    layerscope("dump", "--config", "my.ini", cwd=tmp_path)
    layerscope("dump", "--config", "my.ini", "--mean", "10,20,30", "--scale", "1/255", "-o", "b", cwd=tmp_path)
    ours, theirs = ([path.read_bytes() for path in sorted((tmp_path / out).rglob("*.npy"))] for out in "ab")
    assert ours and ours == theirs


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("limt = 3", "my.toml: found 'limt'"),
        ("limit: 3", "my.toml: found 'limit: 3'"),
        ("[inspcet]\nlimit = 3", "my.toml: found the section [inspcet]"),
        ("config = other.toml", "my.toml: found 'config'"),
        ("limit = many", "--limit: found 'many'"),
        ("limit = 1\nlimit = 2", "--limit"),
        ("no-timing = perhaps", "--no-timing"),
        (None, "my.toml"),
    ],
)
def test_a_mistake_in_the_file_is_named(tmp_path, text, message):
    if text:
        (tmp_path / "my.toml").write_text(text)
    done = layerscope("inspect", *MODELS, "--random", 1, "--config", "my.toml", cwd=tmp_path, status=2)
    assert message in done.stderr


def flags_in(*arguments):
    return set(re.findall(r"^ {2,10}(?:-\w, +)?(--[\w-]+)", layerscope(*arguments).stdout, re.M))


@pytest.mark.parametrize("command", ["inspect", "fix", "dump"])
def test_help_shows_the_common_flags_and_counts_the_others(command):
    shown = layerscope(command, "--help").stdout
    common, every = flags_in(command, "--help"), flags_in(command, "--help-all")
    assert len(shown.splitlines()) < 60 and {"--input", "--output"} < common < every
    assert f"--help-all shows {len(every - common)} more flags" in shown


@pytest.mark.parametrize("command", ["diff", "report", "merge", "tidl inspect", "rvc4 analyze"])
def test_every_command_takes_a_file(command):
    assert "--config" in flags_in(*command.split(), "--help")
