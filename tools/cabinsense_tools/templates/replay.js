// The view: filters, the list of windows, the selected window, and the keyboard.

const ROW_HEIGHT = 28; // as in replay.css
const NO_CAUSE = "none";
const OTHER_CAUSES = ["noise", "other", "playback", "cut_start", "cut_end", "no_speech", NO_CAUSE];
const TEXT_COLUMNS = ["speaker", "cause", "note"]; // each has an input with that id
const byId = (id) => document.getElementById(id);
const player = byId("player");

let shown = [];
let selected;
let choices = []; // the events that have a button

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children); // strings become text, never markup
  return node;
}

function tableRow(tag, texts, className = "") {
  return element("tr", { className }, ...texts.map((text) => element(tag, {}, text)));
}

function clock(seconds) {
  const tenths = Math.round(seconds * 10);
  const minutes = Math.floor(tenths / 600);
  const hours = minutes >= 60 ? `${Math.floor(minutes / 60)}:` : "";
  return `${hours}${String(minutes % 60).padStart(hours ? 2 : 1, "0")}:${((tenths % 600) / 10).toFixed(1).padStart(4, "0")}`;
}

const signed = (number) => (number > 0 ? "+" : "") + number.toFixed(1);
const normalName = (text) => text.trim().toLowerCase().replace(/[\s_-]+/g, "_");
const causesOf = (item) => (item.causes.length ? item.causes : [NO_CAUSE]);
const colourOf = (name) => data.colours[data.events.indexOf(name) % data.colours.length] ?? "#555";
const mistakeCount = (item) => Object.values(mistakes(item)).flat().length;

// Filters

const SHOW = new Map([
  ["all windows", () => true],
  ["unlabelled", (item) => !cell(item, "events")],
  ["labelled", (item) => cell(item, "events")],
  ["mistakes", mistakeCount],
  ["misses", (item) => mistakes(item).misses.length],
  ["false alarms", (item) => mistakes(item).falseAlarms.length],
  ["not recognised", (item) => item.failed],
]);
const ORDER = new Map([
  ["least certain first", (a, b) => (a.margin ?? 1e9) - (b.margin ?? 1e9)],
  ["by time", (a, b) => a.number - b.number],
]);

function fillSelect(id, options) {
  const before = byId(id).value;
  byId(id).replaceChildren(...options.map(([text, value]) => new Option(text, value, false, value === before)));
}

function fillFilters() {
  const counts = new Map();
  for (const cause of windows.flatMap(causesOf)) counts.set(cause, (counts.get(cause) ?? 0) + 1);
  const causes = [...counts].sort((a, b) => b[1] - a[1]);
  fillSelect("cause-filter", [["any", ""], ...causes.map(([cause, count]) => [`${cause} (${count})`, cause])]);
  fillSelect("drive-filter", [["any", ""], ...data.drives.map((drive, number) => [drive.name, String(number)])]);
  fillSelect("show-filter", [...SHOW.keys()].map((name) => [name, name]));
  fillSelect("order", [...ORDER.keys()].map((name) => [name, name]));
}

function hasEvent(item, name) {
  const isDetected = name === NO_EVENT ? !item.detected.length : item.detectedNames.includes(name);
  return isDetected || trueEvents(item).includes(name);
}

// This runs only when a filter changes, so that a window stays in the list while it is being labelled.
function applyFilters() {
  const cause = byId("cause-filter").value;
  const event = byId("event-filter").value;
  const drive = data.drives[byId("drive-filter").value];
  shown = windows
    .filter((item) => !cause || causesOf(item).includes(cause))
    .filter((item) => !event || hasEvent(item, event))
    .filter((item) => !drive || item.drive === drive)
    .filter(SHOW.get(byId("show-filter").value))
    .sort(ORDER.get(byId("order").value));
  byId("count").textContent = `${shown.length} of ${windows.length} windows`;
  byId("rows").style.height = `${shown.length * ROW_HEIGHT}px`;
  select(shown[0]);
}

// The list. Only the rows in sight exist, so that its length does not matter.

function listRow(item) {
  const span = (text, className = "") => element("span", { className, title: text }, text);
  const name = item.drive.name.split("/").pop();
  return element(
    "div",
    { className: item === selected ? "row selected" : "row", onmousedown: () => select(item, true) },
    element("span", { className: "where" }, span(name, "note"), span(clock(item.start))),
    span(item.causes.join(", ")),
    span(item.detectedNames.join(", ")),
    span(trueEvents(item).join(", "), mistakeCount(item) ? "wrong" : ""),
  );
}

function drawList() {
  const first = Math.max(0, Math.floor(byId("list").scrollTop / ROW_HEIGHT) - 5);
  const count = Math.ceil(innerHeight / ROW_HEIGHT) + 10;
  byId("rows").style.paddingTop = `${first * ROW_HEIGHT}px`;
  byId("rows").replaceChildren(...shown.slice(first, first + count).map(listRow));
}

function select(item, byHand = false) {
  if (document.activeElement.matches("#fields input")) document.activeElement.blur(); // its text is for the last window
  selected = item;
  const list = byId("list");
  const top = Math.max(0, shown.indexOf(item)) * ROW_HEIGHT;
  list.scrollTop = Math.min(top, Math.max(list.scrollTop, top + ROW_HEIGHT - list.clientHeight));
  byId("detail").hidden = !item;
  byId("nothing").hidden = Boolean(item);
  if (item) drawWindow(item);
  drawLabels();
  if (byHand && byId("autoplay")?.checked) play(0);
}

function move(step) {
  const next = shown[shown.indexOf(selected) + step];
  if (next) select(next, true);
}

// The selected window

function drawWindow(item) {
  const answer = item.status === "ok" ? (item.explanation ?? "no cause found") : `no answer: ${item.status}`;
  byId("verdict").textContent = answer;
  drawMedia(item);
  const lanes = item.detected.map(([name, , spans]) => lane(item, name, spans, colourOf(name)));
  if (item.command) lanes.unshift(lane(item, "command", [[item.command.start, item.command.end]], "#222"));
  byId("spans").replaceChildren(...lanes);
  const times = [0, 0.25, 0.5, 0.75, 1].map((share) => `${(share * (item.end - item.start)).toFixed(1)} s`);
  byId("axis").replaceChildren(...times.map((text) => element("span", {}, text)));
  drawScores(item);
  drawMeasures(item);
  drawTimeline(item);
}

function drawMedia(item) {
  const [spectrogram, sound] = (byId(`media${item.number}`)?.textContent ?? "").split(" ");
  for (const [node, url] of [[byId("spectrogram"), spectrogram], [player, sound]]) {
    if (url) node.src = url;
    else node.removeAttribute("src");
  }
  player.load();
}

function lane(item, name, spans, colour) {
  const percent = (seconds) => `${(100 * seconds) / (item.end - item.start)}%`;
  const bars = spans.map(([start, end]) => {
    const bar = element("i", { title: `${start.toFixed(2)} – ${end.toFixed(2)} s` });
    Object.assign(bar.style, { left: percent(start), width: percent(end - start), background: colour });
    return bar;
  });
  return element("div", { className: "lane" }, element("span", {}, name), element("div", { className: "track" }, ...bars));
}

function drawScores(item) {
  const levels = new Map(item.detected.map(([name, level]) => [name, level === null ? "" : `${signed(level)} dB`]));
  const rows = item.scores.map((score, at) => {
    const name = data.events[at];
    return tableRow("td", [name, signed(score), levels.get(name) ?? ""], levels.has(name) ? "yes" : "");
  });
  byId("scores").replaceChildren(tableRow("th", ["Event", "Score", "Over the driver"]), ...rows);
}

function drawMeasures(item) {
  const rows = [["causes", causesOf(item).join(", ")]];
  if (item.command) {
    const { start, end, level_db, snr_db } = item.command;
    rows.push(["command", `${start.toFixed(2)} – ${end.toFixed(2)} s`]);
    rows.push(["level", `${level_db.toFixed(1)} dBFS`], ["SNR", `${snr_db.toFixed(1)} dB`]);
  }
  if (item.flags.length) rows.push(["flags", item.flags.join(", ")]);
  rows.push(...[...item.cells].filter(([column]) => column !== "events" && !TEXT_COLUMNS.includes(column)));
  byId("measures").replaceChildren(...rows.map((texts) => tableRow("td", texts)));
}

// The drive's windows in time. Those that the filters hide are pale.
function drawTimeline(item) {
  const canvas = byId("timeline");
  const pen = canvas.getContext("2d");
  const all = windows.filter((other) => other.drive === item.drive);
  const visible = shown.filter((other) => other.drive === item.drive);
  const length = all.reduce((latest, other) => Math.max(latest, other.end), 0);
  const scale = canvas.width / length;
  pen.clearRect(0, 0, canvas.width, canvas.height);
  for (const [members, colour] of [[all, "#dcdcdc"], [visible, "#999"], [[item], "#0072b2"]]) {
    pen.fillStyle = colour;
    for (const { start, end } of members) pen.fillRect(start * scale, 0, Math.max(3, (end - start) * scale), canvas.height);
  }
  canvas.onclick = (event) => {
    const distance = (other) => Math.abs((other.start + other.end) / 2 - (length * event.offsetX) / canvas.clientWidth);
    select(visible.reduce((nearest, other) => (distance(other) < distance(nearest) ? other : nearest)), true);
  };
}

function play(seconds) {
  if (!player.getAttribute("src")) return;
  if (seconds !== undefined) player.currentTime = seconds;
  player.play().catch(() => {}); // moving on to the next window interrupts it
}

function drawPlayhead() {
  byId("playhead").hidden = player.paused;
  if (player.paused) return;
  byId("playhead").style.left = `${Math.min(99.7, (100 * player.currentTime) / (selected.end - selected.start))}%`;
  requestAnimationFrame(drawPlayhead);
}

// Labelling

function drawLabels() {
  const labelled = windows.filter((item) => cell(item, "events")).length;
  const unsaved = windows.filter(isUnsaved).length;
  byId("progress").textContent = `${labelled} of ${windows.length} labelled${unsaved ? `, ${unsaved} not yet saved` : ""}`;
  drawList();
  if (!selected) return;
  const { misses, falseAlarms } = mistakes(selected);
  const errors = [...misses.map((name) => ` Missed: ${name}.`), ...falseAlarms.map((name) => ` False alarm: ${name}.`)];
  const place = `${selected.drive.name}, ${clock(selected.start)} – ${clock(selected.end)}.`;
  byId("place").replaceChildren(place, element("strong", { className: "wrong" }, ...errors));
  [...byId("choices").children].forEach((button, at) => {
    button.setAttribute("aria-pressed", trueEvents(selected).includes(choices[at]));
  });
  for (const column of TEXT_COLUMNS) {
    if (byId(column) !== document.activeElement) byId(column).value = cell(selected, column);
  }
}

function drawChoices() {
  choices = [...new Set([NO_EVENT, ...data.events, ...choices, ...windows.flatMap(trueEvents)])];
  const buttons = choices.map((name, at) => {
    const key = at < 10 ? element("kbd", {}, String(at)) : "";
    return element("button", { onclick: () => toggleEvent(name) }, key, ` ${name}`);
  });
  byId("choices").replaceChildren(...buttons);
  fillSelect("event-filter", [["any", ""], ...choices.map((name) => [name, name])]);
  byId("causes").replaceChildren(...[...choices.slice(1), ...OTHER_CAUSES].map((name) => new Option(name)));
}

function toggleEvent(name) {
  const before = trueEvents(selected);
  const others = before.filter((other) => other !== name && other !== NO_EVENT);
  if (before.includes(name)) setEvents(selected, others);
  else setEvents(selected, name === NO_EVENT ? [name] : [...others, name]);
  drawLabels();
}

function addEvents(text) {
  for (const name of text.split(/[+,;]/).map(normalName)) {
    if (name && !trueEvents(selected).includes(name)) toggleEvent(name);
  }
  drawChoices();
  drawLabels();
}

function edit(id) {
  byId(id).focus();
  byId(id).select();
}

const ACTIONS = {
  play: () => (player.paused ? play() : player.pause()),
  accept() {
    if (selected.status !== "ok") return;
    setEvents(selected, selected.detected.length ? selected.detectedNames : [NO_EVENT]);
    drawLabels();
    move(1);
  },
  clear() {
    setEvents(selected, []);
    drawLabels();
  },
  spread() {
    const unnamed = windows.filter((item) => item.drive === selected.drive && !cell(item, "speaker"));
    for (const item of unnamed) setCell(item, "speaker", cell(selected, "speaker"));
    drawLabels();
  },
};
const KEYS = new Map([
  ["ArrowDown", () => move(1)],
  ["ArrowUp", () => move(-1)],
  ["j", () => move(1)],
  ["k", () => move(-1)],
  [" ", ACTIONS.play],
  ["a", ACTIONS.accept],
  ["x", ACTIONS.clear],
  ["d", ACTIONS.spread],
  ["s", () => edit("speaker")],
  ["c", () => edit("cause")],
  ["e", () => edit("new-event")],
  ["n", () => edit("note")],
]);

function save() {
  saveKey();
  drawLabels();
}

function onKey(event) {
  if ((event.ctrlKey || event.metaKey) && event.key === "s") {
    event.preventDefault();
    save();
  } else if (event.target.matches("#fields input")) {
    if (event.key === "Enter" || event.key === "Escape") event.target.blur();
  } else if (selected && !(event.ctrlKey || event.metaKey || event.altKey || byId("summary").open)) {
    // A list that was reached by Tab keeps its arrow keys.
    if (event.target.matches("select") && event.key.startsWith("Arrow")) return;
    const choice = /^\d$/.test(event.key) && choices[event.key];
    const action = choice ? () => toggleEvent(choice) : KEYS.get(event.key);
    if (!action) return;
    event.preventDefault();
    document.activeElement.blur();
    action();
  }
}

function connect() {
  document.onkeydown = onKey;
  byId("filters").onchange = (event) => {
    event.target.blur(); // so that the arrow keys move through the windows
    applyFilters();
  };
  byId("list").onscroll = drawList;
  byId("save").onclick = save;
  byId("open-summary").onclick = () => byId("summary").showModal();
  for (const [id, action] of Object.entries(ACTIONS)) byId(id)?.addEventListener("click", action);
  for (const column of TEXT_COLUMNS) {
    byId(column).oninput = () => setCell(selected, column, byId(column).value.trim());
    byId(column).onchange = drawLabels;
  }
  byId("speaker").onfocus = () => {
    const speakers = new Set(windows.map((item) => cell(item, "speaker")).filter(Boolean));
    byId("speakers").replaceChildren(...[...speakers].map((name) => new Option(name)));
  };
  byId("new-event").onchange = (event) => {
    addEvents(event.target.value);
    event.target.value = "";
  };
  byId("picture").onclick = (event) => {
    play(((selected.end - selected.start) * event.offsetX) / byId("picture").clientWidth);
  };
  player.onplay = drawPlayhead;
  addEventListener("resize", drawList);
  addEventListener("DOMContentLoaded", () => selected && drawMedia(selected));
  addEventListener("storage", () => {
    restoreEdits(); // another tab has changed them
    drawChoices();
    drawLabels();
  });
}

restoreEdits();
fillFilters();
drawChoices();
connect();
applyFilters();
