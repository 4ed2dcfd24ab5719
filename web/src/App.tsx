import type { FunctionComponent, VNode } from "preact";
import { useEffect, useErrorBoundary, useLayoutEffect, useMemo } from "preact/hooks";
import { selectionIn } from "./data/address";
import { labelAmong } from "./data/comparison";
import { countOf, words } from "./data/format";
import { fileName, type Run } from "./data/run";
import { useField, useStore, visit } from "./store";
import { Accuracy } from "./tabs/Accuracy";
import { Compare } from "./tabs/Compare";
import { Performance } from "./tabs/Performance";
import { Repair } from "./tabs/Repair";
import { Subgraphs } from "./tabs/Subgraphs";
import { Summary } from "./tabs/Summary";
import { useTheme } from "./theme";
import { useChoice } from "./ui/controls";
import { Missing } from "./ui/parts";
import { useView, type View, ViewContext } from "./view";

interface Tab {
  key: string;
  label: string;
  Content: FunctionComponent;
}

function tabsOf(runs: Run[], run: Run): [Tab, ...Tab[]] {
  const tabs: [Tab, ...Tab[]] = [
    { key: "summary", label: "Model Summary", Content: Summary },
    { key: "subgraphs", label: "Subgraphs", Content: Subgraphs },
    { key: "accuracy", label: "Accuracy", Content: Accuracy },
    { key: "performance", label: "Performance", Content: Performance },
  ];
  if (run.result.repair) tabs.unshift({ key: "repair", label: "Repair", Content: Repair });
  if (runs.length > 1) tabs.unshift({ key: "compare", label: "Compare", Content: Compare });
  return tabs;
}

function TabList({ tabs }: { tabs: Tab[] }): VNode {
  const { tab } = useView();
  const onKeyDown = (event: KeyboardEvent): void => {
    const step = { ArrowRight: 1, ArrowLeft: -1 }[event.key];
    if (!step) return;
    const next = tabs.at((tabs.findIndex(({ key }) => key === tab) + step) % tabs.length)?.key;
    visit({ tab: next });
    document.getElementById(`tab-${next}`)?.focus();
  };
  return (
    <div role="tablist" onKeyDown={onKeyDown}>
      {tabs.map(({ key, label }) => (
        <button
          type="button"
          role="tab"
          key={key}
          id={`tab-${key}`}
          aria-selected={key === tab}
          tabIndex={key === tab ? 0 : -1}
          onClick={() => key !== tab && visit({ tab: key })}
        >
          {label}
        </button>
      ))}
    </div>
  );
}

/** What every figure on the page must be read with, so it is shown above every tab. */
function Banners(): VNode {
  const { run, gates, samples, device } = useView().run.result;
  const failed = gates.filter(({ passed }) => !passed);
  return (
    <>
      {run.partial && (
        <p class="banner bad" role="alert">
          <b>Partial run.</b> The figures rest on {countOf(samples ?? 0, "sample")} only. {run.failure}
        </p>
      )}
      {run.simulated && (
        <p class="banner warn" role="note">
          <b>Simulated.</b> These figures come from a simulation{device && ` (${device})`}, not from the hardware.
          Confirm them on the device.
        </p>
      )}
      {failed.length > 0 && (
        <p class="banner bad" role="alert">
          <b>{countOf(failed.length, "gate")} failed:</b> {failed.map(({ name }) => name).join(", ")}
        </p>
      )}
    </>
  );
}

/** A fault in one tab leaves the others usable. */
function Panel({ tab: { key, Content } }: { tab: Tab }): VNode {
  const [error] = useErrorBoundary((thrown) => console.error(thrown));
  const [scroll] = useField("scroll");
  useLayoutEffect(() => window.scrollTo(0, Number(scroll)), []);
  return (
    <div class="stack" role="tabpanel" aria-labelledby={`tab-${key}`}>
      {error ? (
        <Missing>This tab cannot be drawn: {String(error)}. The figures are in result.json.</Missing>
      ) : (
        <Content />
      )}
    </div>
  );
}

function Title(): VNode {
  const { runs, run, tab } = useView();
  if (tab === "compare") return <h1>{runs.map((each) => labelAmong(each, runs)).join(" · ")}</h1>;
  const target = fileName(run.result.stages.at(-1)?.name ?? "");
  const { declared_task, device, compiler } = run.result;
  const build = [declared_task && words(declared_task), !target.includes(device ?? "") && device, compiler]
    .filter(Boolean)
    .join(" · ");
  return (
    <h1 title={`${run.modelName} against ${target}`}>
      {run.modelName}
      {target && target !== run.modelName && <span class="help"> against {target}</span>}
      {build && <div class="help build">{build}</div>}
    </h1>
  );
}

export function App({ runs, first }: { runs: Run[]; first: Run }): VNode {
  const [theme, toggleTheme] = useTheme();
  const options = useMemo(() => runs.map((run) => ({ key: String(run.index), label: run.label, run })), [runs]);
  const [chosen, runChoice] = useChoice("run", "Run", options);
  const run = chosen?.run ?? first;
  const tabs = tabsOf(runs, run);
  const [asked] = useField("tab");
  const tab = tabs.find(({ key }) => key === asked) ?? tabs[0];
  const selected = useStore((fields) => JSON.stringify(selectionIn(fields)));
  const view = useMemo((): View => {
    const selection: View["selection"] = selected ? JSON.parse(selected) : undefined;
    return { runs, run, tab: tab.key, selection, place: run.placeOf(selection ?? run.firstSelection), theme };
  }, [runs, run, tab.key, selected, theme]);
  const showsOneRun = tab.key !== "compare";
  useEffect(() => {
    document.title = `${run.modelName || "Report"} · layerscope`;
  }, [run]);

  return (
    <ViewContext.Provider value={view}>
      <header class="masthead">
        <span class="brand">layerscope</span>
        <Title />
        {runs.length > 1 && showsOneRun && runChoice}
        <TabList tabs={tabs} />
        <button
          type="button"
          aria-label={`Switch to the ${theme === "dark" ? "light" : "dark"} theme`}
          title="Light or dark theme"
          onClick={toggleTheme}
        >
          ◐
        </button>
      </header>
      <main class="stack">
        {showsOneRun && <Banners />}
        <Panel key={showsOneRun ? `${tab.key} ${run.index}` : tab.key} tab={tab} />
      </main>
    </ViewContext.Provider>
  );
}
