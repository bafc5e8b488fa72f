// Everything that comes from the model reaches the document through textContent, so it stays text.
"use strict";

const $ = (id) => document.getElementById(id);
const { items, steps, code, changes, whyNoKernels } = JSON.parse($("data").textContent);
const LONGEST_LABEL = 44;
const MOST_ROWS = 200;
const MOST_LINKS = 24;

const nodes = items.filter((item) => item.kind);
const totalTime = steps.reduce((sum, step) => sum + step.ms, 0);
const lines = new Map();
const state = { group: items[0], node: null, step: null, showsCode: false };

function ancestorsOf(item) {
  const chain = [item];
  while (chain[0] !== items[0]) chain.unshift(items[chain[0].parent]);
  return chain;
}

function linkData() {
  for (const item of items) Object.assign(item, { ms: 0, users: [], steps: [] });
  for (const node of nodes) {
    node.inputs = [...new Set(node.inputs)].map((index) => items[index]);
    for (const input of node.inputs) input.users.push(node);
    node.words = [node.title, node.value, node.type, node.module, node.code].join(" ").toLowerCase();
    if (!node.file || node.kind !== "call_function") continue;
    const key = `${node.file}:${node.line}`;
    if (!lines.has(key)) lines.set(key, { file: node.file, line: node.line, code: node.code, nodes: [], ms: 0 });
    node.source = lines.get(key);
    node.source.nodes.push(node);
  }
  for (const step of steps) {
    step.nodes = step.nodes.map((index) => items[index]);
    for (const node of step.nodes) node.steps.push(step);
    // A fused kernel has one time, which goes to the node that it is named after, or else to the largest.
    const largest = step.nodes.reduce((most, node) => (node.flops >= most.flops ? node : most), step.nodes[0]);
    step.owner = step.nodes.find((node) => node.title === step.label) ?? largest;
    if (!step.owner) continue;
    for (const item of ancestorsOf(step.owner)) item.ms += step.ms;
    if (step.owner.source) step.owner.source.ms += step.ms;
  }
}

function add(parent, tag, className = "", text = "") {
  const element = document.createElementNS(parent.namespaceURI, tag);
  if (className) element.setAttribute("class", className);
  element.textContent = text;
  return parent.appendChild(element);
}

function place(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

const formatTime = (ms) => (ms < 1 ? `${(ms * 1000).toFixed(1)} µs` : `${ms.toFixed(2)} ms`);
const formatShare = (ms) => (ms > 0 ? `${((100 * ms) / totalTime).toFixed(1)}%` : "");
const heat = (ms, most) => (ms > 0 ? `hsl(${42 - (28 * ms) / most} 100% ${96 - (26 * ms) / most}%)` : "");
const mostTime = (list) => list.reduce((most, each) => Math.max(most, each.ms), 0);
const shorten = (text) => (text.length > LONGEST_LABEL ? `…${text.slice(1 - LONGEST_LABEL)}` : text);

function addRow(list, lead, text, tail, onClick) {
  const row = add(list, "button", "row");
  add(row, "span", "lead", lead);
  add(row, "span", "", text);
  add(row, "span", "tail", tail);
  row.title = text;
  row.onclick = onClick;
  return row;
}

function listNodes(list, found) {
  list.replaceChildren();
  for (const node of found.slice(0, MOST_ROWS)) {
    const row = addRow(list, node.title, node.module || node.subtitle, formatShare(node.ms), () => select(node));
    row.classList.toggle("chosen", node === state.node);
  }
  if (found.length > MOST_ROWS) add(list, "p", "note", `and ${found.length - MOST_ROWS} more`);
}

function markRow(list, row) {
  list.querySelector(".chosen")?.classList.remove("chosen");
  row?.classList.add("chosen");
  row?.scrollIntoView({ block: "nearest" });
}

function listChanges() {
  $("kernels-title").textContent = "Changes";
  $("code-title").hidden = true;
  for (const change of changes) {
    const node = items[change.node];
    change.row = addRow($("kernels"), change.kind, change.title, change.aspects.join(", "), () => select(node, null, change));
    if (!node) continue;
    node.change = change;
    for (const item of ancestorsOf(node)) item.differs = true;
    node.source?.row.classList.add("differs");
  }
  if (!changes.length) add($("kernels"), "p", "note", "The graphs do not differ.");
}

function listSourceAndKernels() {
  const sorted = [...lines.values()].sort((a, b) => a.file.localeCompare(b.file) || a.line - b.line);
  const [slowestLine, slowestStep] = [mostTime(sorted), mostTime(steps)];
  sorted.forEach((line, i) => {
    if (line.file !== sorted[i - 1]?.file) add($("source"), "p", "note", line.file.split("/").slice(-2).join("/")).title = line.file;
    line.row = addRow($("source"), line.line, line.code, formatShare(line.ms), () => select(line.nodes[0]));
    line.row.style.background = heat(line.ms, slowestLine);
  });
  if (!sorted.length) add($("source"), "p", "note", "The graph records no source lines.");
  for (const step of [...steps].sort((a, b) => b.ms - a.ms)) {
    step.row = addRow($("kernels"), step.label, step.kernel, totalTime ? formatTime(step.ms) : "", () => select(step.owner, step));
    step.row.style.background = heat(step.ms, slowestStep);
  }
  if (changes) listChanges();
  else if (!steps.length) add($("kernels"), "p", "note", whyNoKernels || "The graph needs no kernel.");
}

function drawBox(item, [[x, y], [width, height]], slowest) {
  const isInside = items[item.parent] === state.group;
  const box = add($("level"), "g", `box ${isInside ? (item.kind ?? "group") : "outside"}`);
  const frame = place(add(box, "rect"), { x: x - width / 2, y: y - height / 2, width, height, rx: 6 });
  if (isInside) frame.style.fill = heat(item.ms, slowest);
  place(add(box, "text", "", shorten(item.title)), { x, y: y - 3 });
  place(add(box, "text", "", shorten(item.subtitle)), { x, y: y + 12 });
  add(box, "title", "", [item.title, item.module, item.ms ? `${formatTime(item.ms)}, ${formatShare(item.ms)}` : ""].filter(Boolean).join("\n"));
  box.onclick = () => (item.kind ? select(item) : openGroup(item));
  box.classList.toggle("related", Boolean(state.step?.nodes.some((node) => ancestorsOf(node).includes(item))));
  box.classList.toggle("differs", Boolean(isInside && item.differs));
  box.classList.toggle("chosen", item === state.node);
}

function openGroup(group) {
  state.group = group;
  $("path").replaceChildren();
  for (const each of ancestorsOf(group)) add($("path"), "button", "", each.title).onclick = () => openGroup(each);
  const [width, height] = group.size;
  const scale = Math.max(0.7, Math.min(1, ($("canvas").clientWidth - 32) / width));
  place($("drawing"), { width: width * scale, height: height * scale, viewBox: `0 0 ${width} ${height}` });
  $("level").replaceChildren();
  for (const [start, ...rest] of group.arrows) place(add($("level"), "path", "arrow"), { d: `M${start}C${rest.join(" ")}` });
  const shown = group.shown.map((index) => items[index]);
  const slowest = mostTime(shown.filter((item) => items[item.parent] === group));
  shown.forEach((item, i) => drawBox(item, group.boxes[i], slowest));
  $("canvas").scrollTop = 0;
  $("level").querySelector(".chosen")?.scrollIntoView({ block: "center", inline: "center" });
}

function describeNode(node) {
  $("node").replaceChildren();
  const addEntry = (name, text) => (add($("node"), "dt", "", name), add($("node"), "dd", "", text));
  if (!node) return addEntry("", changes ? "Click a change to see it in the second graph." : "Click a module to open it, and a node to follow it to its kernel.");
  const time = node.ms ? `${formatTime(node.ms)}, ${formatShare(node.ms)}` : "";
  const facts = { [node.title]: node.type, "=": node.value };
  for (const [name, text] of [...Object.entries(facts), ["module", node.module], ["cost", node.cost], ["memory", node.aliasing], ["time", time]]) {
    if (text) addEntry(name, text);
  }
  const fused = state.step?.nodes.filter((other) => other !== node) ?? [];
  for (const [name, others] of [["inputs", node.inputs], ["users", node.users], ["fused with", fused]]) {
    if (!others.length) continue;
    const entry = addEntry(name, "");
    for (const other of others.slice(0, MOST_LINKS)) add(entry, "button", "", other.title).onclick = () => select(other);
    if (others.length > MOST_LINKS) add(entry, "span", "", `and ${others.length - MOST_LINKS} more`);
  }
  if (node.steps.length < 2) return;
  const entry = addEntry("kernels", "");
  for (const step of node.steps) add(entry, "button", "", step.kernel).onclick = () => select(node, step);
}

function showCode(showsCode) {
  state.showsCode = showsCode;
  $("show-loops").classList.toggle("chosen", !showsCode);
  $("show-code").classList.toggle("chosen", showsCode);
  const { step } = state;
  $("code").textContent = !step ? "" : showsCode ? (code[step.kernel] ?? "The page holds no code for this kernel.") : step.loops;
}

function mainStepOf(node) {
  const owned = node.steps.filter((step) => step.owner === node);
  return owned.sort((a, b) => b.ms - a.ms)[0] ?? node.steps[0];
}

function select(node, step = node && mainStepOf(node), change = node?.change) {
  Object.assign(state, { node, step });
  $("matches").hidden = true;
  const drawn = node?.kind === "get_attr" ? node.users[0] : node;
  openGroup(drawn ? items[drawn.parent] : state.group);
  describeNode(node);
  markRow($("source"), node?.source?.row);
  markRow($("kernels"), (change ?? step)?.row);
  listNodes($("siblings"), node?.source?.nodes ?? []);
  showCode(state.showsCode);
  if (change) $("code").textContent = change.text;
}

function search() {
  const query = $("search").value.trim().toLowerCase();
  const found = nodes.filter((node) => query.split(/\s+/).every((word) => node.words.includes(word)));
  found.sort((a, b) => (b.title.toLowerCase() === query) - (a.title.toLowerCase() === query));
  listNodes($("matches"), found);
  if (!found.length) add($("matches"), "p", "note", "Nothing matches.");
  $("matches").hidden = !query;
}

function followAddress() {
  const name = location.hash.slice(1);
  select(nodes.find((node) => node.title === name));
}

function onKey(event) {
  if (event.target === $("search")) {
    if (event.key === "Enter") $("matches").querySelector(".row")?.click();
  } else if (event.key === "/") {
    event.preventDefault();
    $("search").focus();
  } else if (event.key === "Escape") {
    openGroup(items[state.group.parent]);
  }
}

linkData();
document.title = `${items[0].title} - Ingot`;
$("totals").textContent = [`${nodes.length} nodes`, steps.length && `${steps.length} kernel calls`, totalTime && formatTime(totalTime)].filter(Boolean).join(", ");
listSourceAndKernels();
$("search").oninput = search;
$("show-loops").onclick = () => showCode(false);
$("show-code").onclick = () => showCode(true);
document.onkeydown = onKey;
window.onhashchange = followAddress;
followAddress();
