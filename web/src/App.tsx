import type { FunctionComponent, VNode } from "preact";
import { useEffect, useErrorBoundary, useLayoutEffect, useMemo } from "preact/hooks";
import { countOf, words } from "./data/format";
import { fileName, type Run } from "./data/run";
import { useLocation, useView, type View, ViewContext } from "./state";
import { Accuracy } from "./tabs/Accuracy";
import { Compare } from "./tabs/Compare";
import { Performance } from "./tabs/Performance";
import { Repair } from "./tabs/Repair";
import { Subgraphs } from "./tabs/Subgraphs";
import { Summary } from "./tabs/Summary";
import { useTheme } from "./theme";
import { Choice, Missing } from "./ui/parts";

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
  const { location, go } = useView();
  const onKeyDown = (event: KeyboardEvent): void => {
    const step = { ArrowRight: 1, ArrowLeft: -1 }[event.key];
    if (!step) return;
    const next = tabs.at((tabs.findIndex(({ key }) => key === location.tab) + step) % tabs.length)?.key;
    go({ tab: next });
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
          aria-selected={key === location.tab}
          tabIndex={key === location.tab ? 0 : -1}
          onClick={() => go({ tab: key })}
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
  useLayoutEffect(() => window.scrollTo(0, 0), []);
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

export function App({ runs, first }: { runs: Run[]; first: Run }): VNode {
  const [asked, navigate] = useLocation();
  const [theme, toggleTheme] = useTheme();
  const run = runs[asked.run] ?? first;
  const tabs = tabsOf(runs, run);
  const tab = tabs.find(({ key }) => key === asked.tab) ?? tabs[0];
  const location = { ...asked, tab: tab.key, run: run.index };
  const place = useMemo(
    () => run.placeOf(asked.selection ?? run.firstSelection),
    [run, asked.selection?.kind, asked.selection?.name],
  );
  const go: View["go"] = (change) => navigate({ ...location, ...change });
  const view: View = {
    runs,
    run,
    location,
    place,
    theme,
    go,
    select: (kind, name) => go({ selection: { kind, name } }),
  };
  const target = fileName(run.result.stages.at(-1)?.name ?? "");
  const { declared_task, device, compiler } = run.result;
  const build = [declared_task && words(declared_task), device, compiler].filter(Boolean).join(" · ");
  useEffect(() => {
    document.title = `${run.modelName || "Report"} · layerscope`;
  }, [run]);

  return (
    <ViewContext.Provider value={view}>
      <header class="masthead">
        <span class="brand">layerscope</span>
        <h1 title={`${run.modelName} against ${target}`}>
          {run.modelName}
          {target && target !== run.modelName && <span class="help"> against {target}</span>}
          {build && <div class="help build">{build}</div>}
        </h1>
        {runs.length > 1 && (
          <Choice
            label="Run"
            options={runs.map(({ index, label }) => ({ key: String(index), label }))}
            value={String(run.index)}
            onChange={(key) => go({ run: Number(key) })}
          />
        )}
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
        <Banners />
        <Panel key={tab.key === "compare" ? tab.key : `${tab.key} ${run.index}`} tab={tab} />
      </main>
    </ViewContext.Provider>
  );
}
