import { render } from "preact";
import { loadResults } from "./data/load";

loadResults().then((results) => {
  const rows = results.flatMap((result) => result.tensors);
  render(
    <ul>
      {rows.map((row) => (
        <li key={row.name}>
          {row.name}: {row.status}, SQNR {row.sqnr_db?.toFixed(1) ?? "undefined"} dB
        </li>
      ))}
    </ul>,
    document.getElementById("app") ?? document.body,
  );
});
