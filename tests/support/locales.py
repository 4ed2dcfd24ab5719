"""A locale with a decimal comma, built on the spot: most machines that run the tests have none installed."""

import os
import subprocess

CHARMAP = "<code_set_name> ANSI_X3.4-1968\nCHARMAP\n<U0000>..<U007F> \\x00\nEND CHARMAP\n"
DEFINITION = 'LC_NUMERIC\ndecimal_point ","\nthousands_sep "."\ngrouping 3\nEND LC_NUMERIC\n'


def decimal_comma(folder):
    """The environment for a child process. It needs only glibc's own localedef, and none of its data files."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "charmap").write_text(CHARMAP)
    (folder / "definition").write_text(DEFINITION)
    # Its status is 1 for the categories that are left out, so the outcome is checked instead.
    built = subprocess.run(
        ["localedef", "--force", "-f", "./charmap", "-i", "./definition", "./comma"], cwd=folder, capture_output=True
    )
    environment = os.environ | {"LOCPATH": str(folder), "LC_ALL": "comma", "PYTHONUTF8": "1"}
    shown = subprocess.run(["printf", "%'.1f", "1234"], env=environment, capture_output=True, text=True).stdout
    assert shown == "1.234,0", built.stderr
    return environment
