// What the playground keeps in the tab, so that it survives a reload.

export const load = (name) => JSON.parse(sessionStorage.getItem(name));

/** Returns false if the tab's storage is full. What was saved before is then still there. */
export function save(name, value) {
  try {
    sessionStorage.setItem(name, JSON.stringify(value));
    return true;
  } catch {
    return false;
  }
}
