import fs from "node:fs";

/** Empty if there is no such file, or it cannot be read. */
export function textOf(file: string | undefined): string {
  try {
    return file ? fs.readFileSync(file, "utf8") : "";
  } catch {
    return "";
  }
}
