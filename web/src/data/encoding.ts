import { extent } from "./format";
import type { Encoding, Maybe } from "./result";

const float16Max = 65504;

/** The real values that an encoding can hold; with several scales, those that any of them can. */
export function encodingRange(encoding: Maybe<Encoding>): [number, number] | undefined {
  if (encoding?.dtype === "float16") return [-float16Max, float16Max];
  const type = /^(u?)int(\d+)$/.exec(encoding?.dtype ?? "");
  if (!type || !encoding?.scale) return undefined;
  const codes = 2 ** Number(type[2]);
  const lowest = type[1] ? 0 : -codes / 2;
  return extent(
    encoding.scale.flatMap((scale, at) => {
      const zero = encoding.zero_point?.[at] ?? encoding.zero_point?.[0] ?? 0;
      return [(lowest - zero) * scale, (lowest + codes - 1 - zero) * scale];
    }),
  );
}
