"""What a run found. Every member of `result.json` is an attribute; the most used ones are declared here."""

from __future__ import annotations

import html
import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from layerscope._errors import DeviceError
from layerscope._host import Host, PathLike

if TYPE_CHECKING:
    import pandas


class Record(dict[str, Any]):
    """A JSON object whose members are attributes too. An undefined figure is None, never NaN."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(f"{type(self).__name__} has no member '{name}'") from None

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self]


class Finding(Record):
    """A layer at fault, the cause, and what to do about it."""

    cause: str
    tensor: str | None
    node: str | None
    stage: str
    evidence: str
    advice: str
    gain: float | None
    """The decibels that the advice gained when it was tried; for a mismatch, the factor in the target's values."""
    proof: Record | None


class Task(Record):
    """What some outputs mean, and how the two sides do by its metric."""

    kind: str
    outputs: list[str]
    metric: str
    labelled: bool
    reference: float | None
    target: float | None
    drop: float | None

    def __repr__(self) -> str:
        return (
            f"Task(kind={self.kind!r}, metric={self.metric!r}, reference={self.reference}, target={self.target}, ...)"
        )


class Tensor(Record):
    """One tensor of the reference, and how far the target is from it over all samples."""

    name: str
    node: str | None
    status: str
    reason: str | None
    target: str | None
    paired_by: str | None
    flags: list[str]
    sqnr_db: float | None
    cosine: float | None
    mse: float | None
    max_abs_error: float | None
    relative_euclidean: float | None
    own_sqnr_db: float | None
    impact_db: float | None

    def __repr__(self) -> str:
        return f"Tensor(name={self.name!r}, status={self.status!r}, sqnr_db={self.sqnr_db}, ...)"


class Layer(Record):
    """One unit of work as the target runs it."""

    name: str
    nodes: list[str]
    placement: str | None
    subgraph: int | None
    times: list[Record]


_ROW_TYPES = {"tasks": Task, "findings": Finding, "layers": Layer} | dict.fromkeys(
    ["inputs", "outputs", "tensors", "weights"], Tensor
)
# These feed the report's charts, and would swamp a table.
_CHARTS = ("histogram", "scatter", "by_channel", "by_sample")


def _flat_row(row: Record) -> dict[str, Any]:
    flat = {name: value for name, value in row.items() if name not in (*_CHARTS, "times")}
    for time in row.get("times", []):
        flat |= {f"{time.side}_{time.source}_{unit}": time[unit] for unit in ("time_us", "cycles")}
    return flat


def _data_frame(rows: list[Record]) -> pandas.DataFrame:
    try:
        import pandas
    except ImportError as error:
        raise ImportError("to_pandas() needs pandas: pip install pandas") from error
    return pandas.json_normalize([_flat_row(row) for row in rows])


class _Printed(Record):
    """IPython would print a dict's members in spite of its `__repr__`."""

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(repr(self))


class Result(_Printed):
    """What `inspect`, `fix` and `load` return. It prints as the program's summary, and shows its report in Jupyter."""

    run: Record
    samples: int
    notes: list[str]
    tasks: list[Task]
    findings: list[Finding]
    """Most harmful first."""
    rewrites: list[Record]
    speed_findings: list[Record]
    """Most time first."""
    inputs: list[Tensor]
    outputs: list[Tensor]
    tensors: list[Tensor]
    """Every node output of the reference, in graph order."""
    weights: list[Tensor]
    layers: list[Layer]
    stages: list[Record]
    gates: list[Record]
    repair: Record | None
    """What `fix` changed, and whether that met the goal."""

    @property
    def passed(self) -> bool:
        """Whether every gate and goal that was set was met, and no device failed: the program's exit status 0."""
        goal_met = self.repair is None or self.repair.goal_met
        return self.run.failure is None and goal_met and all(gate.passed for gate in self.gates)

    def tensor(self, name: str) -> Tensor:
        """The row of a tensor, an input or a weight, by the reference's name for it."""
        for row in (*self.outputs, *self.tensors, *self.inputs, *self.weights):
            if row.name == name:
                return row
        raise KeyError(name)

    def to_pandas(
        self, table: Literal["tensors", "findings", "layers", "inputs", "outputs", "weights", "stages"] = "tensors"
    ) -> pandas.DataFrame:
        """One of the tables. A layer's times become columns such as `target_measured_time_us`."""
        return _data_frame(self[table])

    def to_html(self) -> str:
        """The report, as one page that needs no network."""
        return self._render("html")

    def save(self, folder: PathLike) -> Path:
        """Writes `result.json`, `layers.csv` and `report.html`, and returns the folder."""
        self._render("save", folder=os.fspath(folder))
        return Path(folder)

    def _render(self, command: str, **more: str) -> str:
        return Host().call(command, result=self, **more)

    def __repr__(self) -> str:
        return self._render("summary")

    def _repr_html_(self) -> str:
        # A frame keeps the report's styles and scripts apart from the notebook's. Without a base of its own, the
        # report's links would lead to the notebook's address.
        page = self.to_html().replace("<head>", '<head><base href="about:srcdoc">', 1)
        return (
            f'<iframe title="layerscope report" srcdoc="{html.escape(page)}" '
            'sandbox="allow-scripts allow-downloads" style="width:100%;height:720px;border:0"></iframe>'
        )


def parse_result(text: str) -> Result:
    result = Result(json.loads(text, object_hook=Record))
    for table, row_type in _ROW_TYPES.items():
        result[table] = [row_type(row) for row in result[table]]
    return result


def whole_result(text: str) -> Result:
    """Raises if a device failed on the way, so that a partial result is never taken for a whole one."""
    result = parse_result(text)
    if result.run.failure is not None:
        error = DeviceError(result.run.failure)
        error.result = result
        raise error
    return result


class Diff(_Printed):
    """What `diff` returns. It prints as the program's table."""

    rows: list[Record]
    """One for each pair: `left`, `right`, `status`, and figures such as `sqnr_db` and `cosine`."""
    unpaired: list[Record]
    notes: list[str]
    identical: bool

    def to_pandas(self) -> pandas.DataFrame:
        """The rows."""
        return _data_frame(self.rows)

    def __repr__(self) -> str:
        return Host().call("diff_table", result=self)
