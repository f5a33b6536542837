/** Where a device's folder is. Its path must be the same in every run, or each is a new device. */

import fs from "node:fs";
import os from "node:os";
import path from "node:path";

const HOME = /^~(?=$|[/\\])/;

/** The per-user folder of this app, which may begin with `~`. */
export function folderOfApp(app: string): string {
  if (/^\.{0,2}$|[/\\\0]/.test(app)) {
    throw new TypeError("app must be a name, such as mytool, and not a path");
  }
  return path.join(stateHome(), app, "hushtally");
}

function stateHome(): string {
  const { LOCALAPPDATA, XDG_STATE_HOME = "" } = process.env;
  if (process.platform === "win32") return LOCALAPPDATA || "~/AppData/Local";
  if (process.platform === "darwin") return "~/Library/Application Support";
  return path.isAbsolute(XDG_STATE_HOME) ? XDG_STATE_HOME : "~/.local/state";
}

/** Replaces a leading `~`. Undefined if this user has no home. */
export function withHome(folder: string): string | undefined {
  if (!HOME.test(folder)) return folder;
  try {
    const home = os.homedir();
    if (!path.isAbsolute(home) || !fs.statSync(home).isDirectory()) return undefined;
    return path.join(home, folder.slice(1));
  } catch {
    return undefined;
  }
}

/** Whether files that this process made here would lock the folder's owner out, as under `sudo`. */
export function isAnotherUsers(folder: string, secret: string): boolean {
  const user = process.geteuid?.();
  if (user === undefined) return false;
  const owner = ownerOf(path.join(folder, secret));
  return (owner ?? (user === 0 ? nearestOwner(folder) : user)) !== user;
}

function nearestOwner(folder: string): number | undefined {
  const parent = path.dirname(folder);
  return ownerOf(folder) ?? (parent === folder ? undefined : nearestOwner(parent));
}

function ownerOf(file: string): number | undefined {
  try {
    return fs.statSync(file).uid;
  } catch {
    return undefined;
  }
}
