// Shortens names by cutting what they share. src/report/terminal_text.cpp does the same for the terminal.

/** A part that this many of a name's rivals have in the same place does not tell it from them. */
const sharedBy = 0.9;
const ellipsis = "…";

const separator = /[/._;:]/;

const afterSeparator = new RegExp(`(?<=${separator.source})`);

const partsOf = (name: string): string[] => name.split(afterSeparator);

/** The names that are equal up to some part. */
interface Rivals {
  count: number;
  next: Map<string, Rivals>;
}

interface Stretch {
  characters: string[];
  shared: boolean;
}

export class Shortener {
  private readonly all: Rivals = { count: 0, next: new Map() };

  constructor(names: Iterable<string>) {
    for (const name of new Set(names)) {
      let rivals = this.all;
      rivals.count += 1;
      for (const part of partsOf(name)) {
        const alike = rivals.next.get(part) ?? { count: 0, next: new Map() };
        rivals.next.set(part, alike);
        alike.count += 1;
        rivals = alike;
      }
    }
  }

  private stretchesOf(name: string): Stretch[] {
    const stretches: Stretch[] = [];
    let rivals: Rivals | undefined = this.all;
    for (const part of partsOf(name)) {
      const alike: Rivals | undefined = rivals?.next.get(part);
      const shared = (alike?.count ?? 0) >= sharedBy * (rivals?.count ?? 1);
      const last = stretches.at(-1);
      if (last?.shared === shared) last.characters.push(...part);
      else stretches.push({ characters: [...part], shared });
      rivals = alike;
    }
    return stretches;
  }

  /** At most `most` characters, unless it takes more to tell the name from the others. */
  of(name: string, most: number): string {
    if (name.length <= most) return name;
    const stretches = this.stretchesOf(name);
    let excess = [...name].length - most;
    const longestFirst = stretches
      .filter(({ shared }) => shared)
      .sort((a, b) => b.characters.length - a.characters.length);
    for (const stretch of longestFirst) {
      const { length } = stretch.characters;
      if (excess <= 0 || length < 3) break;
      let cut = Math.min(length, excess + 1);
      // A name that starts in the middle of a word is hard to read.
      while (stretch === stretches[0] && cut < length && !separator.test(stretch.characters[cut - 1] ?? "")) cut += 1;
      // What stays of it lies beside the parts that tell.
      const from = stretch === stretches.at(-1) ? length - cut : stretch === stretches[0] ? 0 : (length - cut) >> 1;
      stretch.characters.splice(from, cut, ellipsis);
      excess -= cut - 1;
    }
    return stretches.flatMap(({ characters }) => characters).join("");
  }

  /** Never more than `most` characters. The end of a name tells it from its neighbours, so its start goes first. */
  within(name: string, most: number): string {
    const characters = [...this.of(name, most)];
    return characters.length <= most ? characters.join("") : ellipsis + characters.slice(1 - most).join("");
  }
}
