"use strict";
// Users' text only ever becomes text nodes, and is never parsed as HTML.
const $ = (id) => document.getElementById(id);
const VIEWS = ["label", "groups", "search", "review"];
const N_KEYS = 9;
const POLL_MS = 700;
const TRENDS = { true: "It is still rising.", false: "It shows no clear rise lately.", null: "It is too early to tell a trend." };
const percent = (share) => `${Math.round(100 * share)}%`;
const fold = (text) => text.toLowerCase().normalize("NFKD").replace(/\p{M}/gu, "").replace(/[\s_]+/g, " ").trim();

let status = { labels: [] };
let records = []; // The one that is shown, and the next, which is fetched ahead.
let isFinished = false;
let chosen = new Set();
const changes = []; // Those that are not on disk yet, the oldest first.
const done = []; // What undo can take back.

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

async function ask(action, keywords = {}) {
  const request = fetch(`/api/${action}${location.search}`, { method: "POST", body: JSON.stringify(keywords) });
  const response = await request.catch(() => {
    throw new Error("spacy-tmn label has stopped. Start it again, and open the address that it prints.");
  });
  const reply = await response.json();
  if (!response.ok) throw new Error(reply.error);
  return reply;
}

function complain(error) {
  const isUnsaved = changes.length > 0;
  $("reason").textContent = (isUnsaved ? "Not saved: " : "") + error.message;
  $("problem").hidden = false;
  $("discard").hidden = !isUnsaved;
  $("retry").focus();
}

// Changes are sent one at a time. One that fails stays in the list, and holds up those after it.
function save(action, keywords, then = () => {}) {
  changes.push({ action, keywords, then });
  if (changes.length === 1) sendChanges();
}

async function sendChanges() {
  $("problem").hidden = true;
  while (changes.length) {
    $("saved").textContent = "Saving…";
    try {
      showStatus(await ask(changes[0].action, changes[0].keywords));
    } catch (error) {
      $("saved").textContent = "Not saved";
      return complain(error);
    }
    $("saved").textContent = changes.length > 1 ? "Saving…" : `Saved. ${status.note ?? ""}`;
    changes.shift().then();
  }
}

const toAnswer = (record, labels, previous) => ({ id: record.id, picked: record.picked, labels, previous });

function label(some, labels, then) {
  save("answer", { answers: some.map((record) => toAnswer(record, labels, record.labels)) }, then);
  done.push({ some, labels });
}

function showStatus(news) {
  const isNew = JSON.stringify(news.labels) !== JSON.stringify(status.labels);
  const hasNewLabels = news.labels.length !== status.labels.length;
  status = news;
  const found = status.accuracy;
  $("progress").textContent = `${status.n_labelled.toLocaleString("en")} of ${status.n_texts.toLocaleString("en")} labelled`;
  $("accuracy").textContent = found
    ? `Accuracy ${percent(found.accuracy)} (95% interval ${found.interval.map(percent).join(" to ")}) on the last ` +
      `${found.n_texts} random rows. ${TRENDS[found.rising]}`
    : "One row in four is drawn at random. The accuracy is shown once ten of those have been guessed and answered.";
  if (!isNew) return;
  const most = Math.max(1, ...status.labels.map(({ count }) => count));
  const options = () => status.labels.map(({ name }) => new Option(name, name));
  $("counts").replaceChildren(...status.labels.map(({ name, count }) =>
    make("tr", {}, make("th", { scope: "row" }, make("bdi", {}, name)), make("td", { className: "bar", style: `--v:${count / most}` }, count))));
  $("labels").replaceChildren(...options());
  for (const [id, first] of [["old", []], ["only", [new Option("All labels", "")]]]) {
    const value = $(id).value;
    $(id).replaceChildren(...first, ...options());
    if (status.labels.some(({ name }) => name === value)) $(id).value = value;
  }
  if (hasNewLabels) showChoices();
}

// One record at a time.

let fetching = Promise.resolve();
function fetchRecords() {
  fetching = fetching.then(async () => {
    while (records.length < 2) {
      const sent = changes.flatMap(({ keywords }) => keywords.answers ?? []);
      const skipped = done.filter((step) => !step.labels).flatMap((step) => step.some);
      const held = [...records, ...sent, ...skipped].map(({ id }) => id);
      const { record } = await ask("next", { held });
      isFinished = !record;
      if (record && !records.some(({ id }) => id === record.id)) records.push(record);
      if (records.length <= +!isFinished) showRecord();
      if (isFinished) break;
    }
  }).catch(complain);
}

function showRecord() {
  const record = records[0];
  chosen = new Set(record?.labels ?? []);
  $("find").value = "";
  $("answering").hidden = $("skip").hidden = $("similar").hidden = !record;
  $("undo").disabled = !done.length;
  showChoices();
  if (!record) return $("record").replaceChildren(isFinished ? "There is no row left to label." : "");
  const about = [`row ${record.row}`, record.picked, ...record.columns.map(([name, cell]) => `${name}: ${cell}`)];
  const runs = record.body.map(([text, isBoilerplate]) =>
    isBoilerplate ? make("details", {}, make("summary", {}, "boilerplate"), text) : text);
  $("record").replaceChildren(
    ...(record.title ? [make("h3", { dir: "auto" }, record.title)] : []),
    make("p", { className: "note" }, ...about.map((text) => make("bdi", { className: "chip" }, text))),
    make("div", { className: "body", dir: "auto" }, ...runs));
  $("record").scrollTop = 0;
}

function showChoices() {
  const guesses = new Map(records[0]?.guesses), query = fold($("find").value);
  const about = new Map(status.labels.map(({ name, about }) => [name, about]));
  let names = [...new Set([...guesses.keys(), ...chosen, ...about.keys()])].filter((name) => about.has(name) || chosen.has(name));
  if (query) {
    names = names.filter((name) => query.split(" ").every((word) => fold(name).includes(word)));
    names.sort((a, b) => (fold(b) === query) - (fold(a) === query));
  }
  const isNew = query && !names.some((name) => fold(name) === query);
  names = names.filter((name, place) => place < N_KEYS - +!!isNew || chosen.has(name));
  if (isNew) names.push($("find").value.trim());
  $("choices").replaceChildren(...names.map((name, place) => {
    const key = query ? (place ? "" : "Enter") : place < N_KEYS ? `${place + 1}` : "";
    const note = guesses.has(name) ? percent(guesses.get(name)) : about.has(name) ? "" : "new label";
    const button = make("button", { title: about.get(name) ?? "", onclick: () => choose(name) },
      ...(key ? [make("kbd", {}, key)] : []), make("bdi", {}, name), make("small", {}, note));
    if ($("several").checked) button.ariaPressed = chosen.has(name);
    return button;
  }));
  $("confirm").hidden = !($("several").checked && records.length);
}

function choose(name) {
  if (!$("several").checked) return advance([name]);
  if (!chosen.delete(name)) chosen.add(name);
  $("find").value = "";
  showChoices();
  $("record").focus();
}

// Answer the shown record, or skip it if `labels` is null.
function advance(labels) {
  if (!records.length || !$("problem").hidden) return;
  const record = records.shift();
  if (labels) label([record], labels);
  else ask("skip", { id: record.id }).catch(complain), done.push({ some: [record] });
  showRecord();
  $("record").focus();
  fetchRecords();
}

function undo() {
  if (!done.length || !$("problem").hidden) return;
  const { some, labels } = done.pop();
  if (labels) save("answer", { answers: some.map((record) => toAnswer(record, record.labels, labels)) });
  records = [some[0], ...records.filter(({ id }) => id !== some[0].id)];
  showRecord();
}

// Lists of records.

const excerpt = (record) => make("span", { className: "excerpt", dir: "auto" },
  make("b", {}, record.title), " ", record.body.filter((run) => !run[1]).map((run) => run[0]).join(" "));

function labelInput(about, value = "") {
  const input = make("input", { required: true, autocomplete: "off", placeholder: about, ariaLabel: about, value });
  input.setAttribute("list", "labels");
  return input;
}

function labelTogether(some, isTicked, about) {
  const boxes = some.map(() => make("input", { type: "checkbox", checked: isTicked }));
  const items = some.map((record, n) => make("li", {}, make("label", {}, boxes[n], excerpt(record))));
  const name = labelInput(about);
  const all = make("button", { type: "button", hidden: isTicked, onclick: () => boxes.forEach((box) => (box.checked = true)) }, "Tick all");
  const onsubmit = (event) => {
    event.preventDefault();
    const places = [...some.keys()].filter((n) => boxes[n].checked && items[n].isConnected);
    const ticked = places.map((n) => some[n]);
    if (!ticked.length || !name.value.trim() || !$("problem").hidden) return;
    records = records.filter(({ id }) => !ticked.some((record) => record.id === id));
    label(ticked, [name.value.trim()], () => places.forEach((n) => items[n].remove()));
  };
  return make("form", { onsubmit }, name, make("button", {}, "Label the ticked texts"), all, make("ul", { className: "rows" }, ...items));
}

async function search(keywords) {
  $("results").replaceChildren("Searching…");
  const found = (await ask("search", keywords)).records;
  $("results").replaceChildren(found.length ? labelTogether(found, false, "Their label") : "No unlabelled row has these words.");
}

async function showGroups() {
  const { groups } = await ask("groups");
  $("group-list").replaceChildren(...groups.map((group) => make("article", {},
    make("small", { className: "share" }, percent(group.share)), make("h3", { dir: "auto" }, group.words.join(", ")),
    labelTogether(group.records, true, "Name this group"))));
}

async function showReview() {
  $("reviewed").textContent = "Checking each label against the others…";
  const found = await ask("review", { label: $("only").value || null, query: $("filter").value });
  $("reviewed").textContent = `${found.records.length} of ${found.n_records} rows. Open one to correct it.`;
  $("review-list").replaceChildren(...found.records.map((record) => {
    const onclick = () => {
      records = [record, ...records.filter(({ id }) => id !== record.id)];
      location.hash = "label";
    };
    const differs = record.instead && record.instead !== record.labels.join("|");
    return make("li", {}, excerpt(record), ...record.labels.map((name) => make("bdi", { className: "chip" }, name)),
      make("small", {}, differs ? ` The other rows suggest ${record.instead}. ` : " "),
      make("button", { onclick, ariaLabel: `Correct row ${record.row}` }, "Correct"));
  }));
}

function showView() {
  const view = VIEWS.find((name) => location.hash === `#${name}`) ?? (status.labels.length ? "label" : "groups");
  for (const name of VIEWS) {
    $(`${name}-view`).hidden = name !== view;
    document.querySelector(`nav a[href="#${name}"]`).ariaCurrent = name === view ? "page" : null;
  }
  if (view === "label") showRecord(), fetchRecords(), $("record").focus();
  if (view === "groups") showGroups().catch(complain);
  if (view === "search") $("query").focus();
  if (view === "review") showReview().catch(complain);
}

function onKey(event) {
  if ($("label-view").hidden || event.altKey) return;
  const isTyping = event.target.matches("select, input:not([type=checkbox])");
  if (event.key === "Escape") return ($("find").value = ""), showChoices(), $("record").focus();
  if (isTyping) return;
  const isShortcut = event.ctrlKey || event.metaKey;
  const action = isShortcut
    ? event.key === "z" && undo
    : { ArrowRight: () => advance(null), ArrowLeft: undo }[event.key] ||
      (/^[1-9]$/.test(event.key) && (() => $("choices").children[event.key - 1]?.click())) ||
      (event.key === "Enter" && event.target === $("record") && !$("confirm").hidden && $("confirm").onclick);
  if (action) event.preventDefault(), event.repeat || action();
  else if (!isShortcut && /^\S$/u.test(event.key)) $("find").focus();
}

function onSubmit(id, action) {
  $(id).onsubmit = (event) => (event.preventDefault(), Promise.resolve(action(event)).catch(complain));
}

async function start() {
  for (showStatus(await ask("status")); !status.ready; showStatus(await ask("status"))) {
    $("loading").textContent = `Reading the file. ${status.message}`;
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  }
  $("loading").hidden = true;
  $("work").hidden = false;
  $("several").checked = status.multi_label;
  onhashchange = showView;
  onkeydown = onKey;
  showView();
}

$("find").oninput = $("several").onchange = showChoices;
$("confirm").onclick = () => advance([...chosen]);
$("skip").onclick = () => advance(null);
$("undo").onclick = undo;
$("similar").onclick = () => ((location.hash = "search"), search({ like: records[0].id }).catch(complain));
$("only").onchange = () => showReview().catch(complain);
$("retry").onclick = () => (changes.length ? sendChanges() : location.reload());
$("discard").onclick = () => (changes.shift(), (done.length = 0), ($("saved").textContent = ""), sendChanges());
onSubmit("typed", () => $("find").value.trim() && $("choices").firstChild.click());
onSubmit("searching", (event) => search({ query: $("query").value, by_meaning: event.submitter === $("by-meaning") }));
onSubmit("filtering", showReview);
onSubmit("renaming", () => {
  const keywords = { old: $("old").value, new: $("new").value };
  save("rename", keywords, () => ((done.length = 0), ($("new").value = ""), showView()));
});
onbeforeunload = (event) => void (changes.length && event.preventDefault());
start().catch(complain);
