import "uplot/dist/uPlot.min.css";
import "./styles/theme.css";
import "./styles/page.css";
import "./styles/data.css";
import "./styles/graph.css";
import "./styles/tasks.css";
import { render } from "preact";
import { App } from "./App";
import { loadResults } from "./data/load";
import { makeRuns } from "./data/run";
import { Missing } from "./ui/parts";

const root = document.getElementById("app") ?? document.body;
try {
  const runs = makeRuns(await loadResults());
  if (runs[0]) render(<App runs={runs} first={runs[0]} />, root);
} catch (error) {
  render(
    <Missing>This report cannot be read: {String(error)}. Rebuild it with layerscope report RUN_DIR.</Missing>,
    root,
  );
}
