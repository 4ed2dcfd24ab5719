"""Numbers as people save them give the clean file's values, or a message that names the line and the cause."""

import numpy as np
import pytest
from support.product import layerscope

VALUES = [0.5, -1.25, 300, 0.0625, np.nan, -np.inf]
LINES = "0.5\n-1.25\n300\n0.0625\nnan\n-inf\n"

FORMS = {
    "spaces": "  0.5 -1.25   300\n0.0625 nan -inf",
    "tabs": LINES.replace("\n", "\t"),
    "commas": "0.5,-1.25,300,\n0.0625, nan, -inf,,\n",
    "semicolons": LINES.replace("\n", ";"),
    "crlf": LINES.replace("\n", "\r\n"),
    "cr": LINES.replace("\n", "\r"),
    "bom": "\ufeff" + LINES,
    "utf16": LINES.replace("\n", "\r\n").encode("utf-16"),
    "utf16_big_without_bom": LINES.encode("utf-16-be"),
    "blank_lines": "\n\n" + LINES.replace("\n", "\n \n"),
    "title": "Sortie de la couche n° 3, scale 0.25\nshape: (2, 3)\n" + LINES,
    "title_with_leading_number": "3 outputs of conv1\n" + LINES,
    "title_with_brackets": "conv1 1 2 3 1 in [-2, 300)\nfloat out[6] = {\n" + LINES + "}",
    "comments": "# 1 2 3\n0.5 -1.25 # 7,5\n// 8\n300 0.0625\n% 9\nnan -inf\n",
    "numpy_str": str(np.reshape(VALUES, (2, 3))),
    "numpy_repr": repr(np.float32(VALUES).reshape(2, 1, 3)),
    "python_list": str(list(np.float32(VALUES))),
    "torch": "tensor([0.5, -1.25, 300., 0.0625, nan, -inf], device='cuda:0', grad_fn=<AddBackward0>)",
    "exponents": "+5E-1 -1.25e+00 3e2 .0625 NaN -Infinity",
    "windows_nan": LINES.replace("nan", "-nan(ind)"),
    "quoted": '"0.5","-1.25","300"\n"0.0625","nan","-inf"\n',
    "unicode_minus": LINES.replace("-", "\u2212").replace("\n", "\u00a0"),
    "decimal_commas": LINES.replace(".", ","),
    "decimal_commas_and_semicolons": "0,5;-1,25;300\r\n0,0625;nan;-inf\r\n",
    "quoted_decimal_commas": '"0,5","-1,25",300\n"0,0625",nan,-inf\n',
}


def compare(tmp_path, content, values, status):
    (tmp_path / "dump é.txt").write_bytes(content if isinstance(content, bytes) else content.encode())
    np.save(tmp_path / "clean.npy", np.float32(values))
    return layerscope("diff", tmp_path / "clean.npy", tmp_path / "dump é.txt", "--exact", status=status)


@pytest.mark.parametrize("form", FORMS)
def test_saved_forms(tmp_path, form):
    compare(tmp_path, FORMS[form], VALUES, 0)


@pytest.mark.parametrize(
    ("content", "values"),
    [("1,2,3\n4,5,6\n", [1, 2, 3, 4, 5, 6]), ("1, 2\n3, 4\n", [1, 2, 3, 4]), ("[[1,2],\n[3,4]]", [1, 2, 3, 4])],
)
def test_integers_between_commas(tmp_path, content, values):
    compare(tmp_path, content, values, 0)


@pytest.mark.parametrize(
    ("separator", "mark", "charset"),
    [(",", ".", "utf-8"), (" ", ".", "utf-16"), ("\r\n", ",", "utf-8"), (";", ",", "utf-8"), ("\r", ".", "utf-8")],
)
def test_long_files_and_long_lines(tmp_path, separator, mark, charset):
    # The zeros keep the first pieces from showing what a comma means.
    values = np.concatenate([np.zeros(150_000), np.arange(-40_000, 40_000) / 64])
    text = separator.join(f"{value:.12g}".replace(".", mark) for value in values)
    compare(tmp_path, text.encode(charset), values, 0)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\n1,5\n2,5\n", "line 2: found '1,5', which may be one number with a decimal comma or two integers"),
        ("0.5\n1,5\n2.5\n", "line 2: found '1,5', but other numbers have decimal points"),
        ("0,5,1,05,2,5\n", "line 1: found '05', after a comma"),
        ("0.5\n1,234.5\n2.5\n", "line 2: found '1,234.5'"),
        ("1.234,5;2,5\n", "line 1: found '1.234,5'"),
        ("1\r\n2\r\nthree\r\n", "line 3: found 'three', expected a number"),
        ("1.5 2.5 x 3.5\n4.5\n", "line 1: found 'x'"),
        ("1.5x\n2.5\n", "line 1: found '1.5x'"),
        ("1.5,,2.5\n", "line 1: found '2.5', after an empty cell"),
        ("conv: 0.1 0.2 0.3 0.4\n0.5\n", "line 1: found 'conv:'"),
        (f"out {np.arange(6).reshape(2, 3)}", "line 1: found 'out'"),
        ("codes: 1 2 3 4 5 6 7 8 9 10 11 12\n13 14\n", "line 1: found 'codes:'"),
        (str(np.arange(2000.0)), "NumPy left values out"),
        ("n/a\n1.5\n", "line 1: found 'n/a'"),
        ("about 0.5,1.5\n2.5,3.5\n", "line 1: found 'about'"),
        ("#DIV/0!,1.5\n2.5,3.5\n", "line 1: found '#DIV/0!'"),
        ("1.5\n1.#INF00\n", "line 2: found '#INF00'"),
        (",0,1\n0,2.5,3.5\n", "line 1: found '0', after an empty cell"),
        ("0.5,(1.25)\n", "line 1: found '(1.25)', which may be negative"),
        ('0.5,1.5,"1,234.5"\n', "line 1: found '1,234.5', which has a thousands mark"),
        ("only words\n", "no numbers"),
        (np.float32([0, 1, 2]).tobytes(), "binary data"),
        ("1\r\n" * 200_000 + "x", "line 200001: found 'x'"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_refusals(tmp_path, content, message):
    error = compare(tmp_path, content, [1], 2).stderr
    assert "dump é.txt" in error
    assert message in error
