// The labels: what the replay brought along, the edits that the browser stores, and the key that is saved.
// Names come from users' files, so they are kept in Maps and never used as an object's keys.

const NO_EVENT = "no_event";
const data = JSON.parse(document.getElementById("data").textContent);
const windows = data.windows.map((fields, number) => ({
  ...fields,
  number,
  drive: data.drives[fields.drive],
  cells: new Map(fields.cells),
  detectedNames: fields.detected.map(([name]) => name),
  // By column: {value, replaces, saved}. `replaces` lists the earlier values that the edit overrules.
  edits: new Map(),
}));

function storageKey(item) {
  return ["cabinsense", item.drive.path, item.drive.size, item.start.toFixed(3), item.end.toFixed(3)].join("|");
}

function withStorage(action) {
  try {
    action(localStorage);
  } catch {
    document.getElementById("storage-warning").hidden = false;
  }
}

// An edit gives way to a value that it has never seen: that was written into the key after it.
function restoreEdits() {
  withStorage((storage) => {
    for (const item of windows) {
      item.edits.clear();
      for (const [column, edit] of JSON.parse(storage.getItem(storageKey(item)) ?? "[]")) {
        const given = item.cells.get(column) ?? "";
        if (given !== edit.value && (!given || edit.replaces.includes(given))) item.edits.set(column, edit);
      }
    }
  });
}

function storeEdits(item) {
  withStorage((storage) => storage.setItem(storageKey(item), JSON.stringify([...item.edits])));
}

function cell(item, column) {
  return item.edits.get(column)?.value ?? item.cells.get(column) ?? "";
}

function setCell(item, column, value) {
  const before = cell(item, column);
  if (value === before) return;
  const earlier = item.edits.get(column);
  // Only what the replay brought along, or what was saved since, can come back in a key.
  const replaces = earlier && !earlier.saved ? earlier.replaces : [...(earlier?.replaces ?? []), before];
  item.edits.set(column, { value, replaces, saved: false });
  storeEdits(item);
}

function trueEvents(item) {
  return cell(item, "events").split("+").filter(Boolean);
}

function setEvents(item, names) {
  setCell(item, "events", [...new Set(names)].sort().join("+"));
}

// As in the summary, a label that the bundle does not know cannot prove a false alarm.
function mistakes(item) {
  const truth = trueEvents(item);
  if (!truth.length || item.status !== "ok") return { misses: [], falseAlarms: [] };
  const isComplete = truth.every((name) => name === NO_EVENT || data.events.includes(name));
  return {
    misses: truth.filter((name) => data.events.includes(name) && !item.detectedNames.includes(name)),
    falseAlarms: item.detectedNames.filter((name) => isComplete && !truth.includes(name)),
  };
}

function isUnsaved(item) {
  return [...item.edits.values()].some((edit) => !edit.saved);
}

// A leading apostrophe keeps a spreadsheet from taking the text for a formula. cabinsense removes it again.
function csvCell(text) {
  const isFormula = /^[=+\-@\t\r]/.test(text) && !/^-\d+(\.\d+)?$/.test(text);
  return `"${isFormula ? "'" : ""}${text.replaceAll('"', '""')}"`;
}

function keyText() {
  const rows = new Map(); // by window, since a key lists each one once
  for (const item of windows) {
    const row = new Map([["path", item.drive.path], ["start", item.start.toFixed(6)], ["end", item.end.toFixed(6)]]);
    for (const column of [...item.cells.keys(), ...item.edits.keys()]) row.set(column, cell(item, column));
    if (row.get("events") || !rows.has(storageKey(item))) rows.set(storageKey(item), row);
  }
  const all = [...rows.values(), ...data.otherRows.map((pairs) => new Map(pairs))];
  const columns = [...new Set(["path", "start", "end", "events", "speaker", ...all.flatMap((row) => [...row.keys()])])];
  const lines = [columns, ...all.map((row) => columns.map((column) => row.get(column) ?? ""))];
  return lines.map((cells) => cells.map(csvCell).join(",") + "\n").join("");
}

function saveKey() {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob(["\ufeff", keyText()], { type: "text/csv" })); // the mark is for Excel
  link.download = "labels.csv";
  link.click();
  for (const item of windows.filter(isUnsaved)) {
    for (const edit of item.edits.values()) edit.saved = true;
    storeEdits(item);
  }
}
