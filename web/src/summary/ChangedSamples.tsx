// The samples that changed most, as their user would see them.
import type { VNode } from "preact";
import type { ChangedSample, Detection, Preview, SidePreview, Task } from "../data/tasks";

const boxColours = 6;

/** A result file may come from anyone, and the page fetches nothing. */
const embedded = (url?: string | null): string | undefined => (url?.startsWith("data:image/") ? url : undefined);

function Box({ box, preview, task }: { box: Detection; preview: Preview; task: Task }): VNode {
  const name = task.classes.find(({ label }) => label === box.label)?.name ?? String(box.label);
  const style = {
    left: `${(100 * box.left) / preview.width}%`,
    top: `${(100 * box.top) / preview.height}%`,
    width: `${(100 * (box.right - box.left)) / preview.width}%`,
    height: `${(100 * (box.bottom - box.top)) / preview.height}%`,
    "--box": `var(--series-${box.label % boxColours})`,
  };
  return (
    <div class="box" style={style}>
      <span>
        {name}: {box.score.toFixed(2)}
      </span>
    </div>
  );
}

function Side(props: { title: string; side: SidePreview; preview: Preview; task: Task }): VNode {
  const { title, side, preview, task } = props;
  const layers = [embedded(side.picture ?? preview.input), embedded(side.overlay)].filter(Boolean);
  return (
    <div>
      <div class={preview.width > 0 ? "picture" : "picture plain"}>
        {layers.map((url, at) => (
          <img key={url} src={url} alt={at === 0 ? title : ""} />
        ))}
        {side.boxes?.toReversed().map((box) => (
          <Box key={`${box.label} ${box.left} ${box.top}`} box={box} preview={preview} task={task} />
        ))}
      </div>
      <span class="help">{title}</span>
    </div>
  );
}

function Sample({ sample, task }: { sample: ChangedSample; task: Task }): VNode {
  const { preview } = sample;
  const differs = preview && (task.kind === "detect" || preview.target.picture || preview.target.overlay);
  return (
    <figure class="sample">
      {preview && (
        <div class="sides">
          <Side title={differs ? "Float" : "Input"} side={preview.reference} preview={preview} task={task} />
          {differs && <Side title="Target" side={preview.target} preview={preview} task={task} />}
        </div>
      )}
      <figcaption>
        <b>{sample.name}</b> {sample.description}
      </figcaption>
    </figure>
  );
}

export function ChangedSamples({ task }: { task: Task }): VNode | null {
  if (task.changed.length === 0) return null;
  return (
    <>
      <h3>Samples that changed most</h3>
      <div class="samples">
        {task.changed.map((sample) => (
          <Sample key={sample.index} sample={sample} task={task} />
        ))}
      </div>
    </>
  );
}
