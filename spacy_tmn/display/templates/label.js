"use strict";
// Users' text only ever becomes text nodes, and is never parsed as HTML.
const $ = (id) => document.getElementById(id);
const VIEWS = ["label", "groups", "search", "review"];
const N_KEYS = 9;
const LAST_CHARS = 300;
const POLL_MS = 700;
const DIGIT_MS = 600; // A digit is a label's key unless more is typed within this time.

const percent = (share) => `${Math.round(100 * share)}%`;
const number = (n) => n.toLocaleString("en");
const rows = (n) => `${number(n)} ${n === 1 ? "row" : "rows"}`;
const quote = (labels) => labels.map((name) => `“${name}”`).join(" and ") || "no label";
const nameKey = (text) => text.toLowerCase().normalize("NFKC").replace(/[\s_]+/g, " ").trim();
const withoutAccents = (text) => nameKey(text).normalize("NFKD").replace(/\p{M}/gu, "");
const without = (list, others) => list.filter(({ id }) => !others.some((other) => other.id === id));

let status = { labels: [] };
let queue = []; // The record to label, and the next, which is fetched ahead.
let opened = null; // A record from Review, which is shown in their place.
let isFinished = false;
let ticked = new Set(); // The shown record's labels, if it can have several.
let target = 0; // The choice that Enter takes while a name is being typed.
let digitTimer = null;
let fetching = Promise.resolve();
let skipping = Promise.resolve();
const unsaved = []; // The changes that are not on disk yet, the oldest first.
const undoable = []; // Steps, each with `records` as they were and their new `labels`, or null for a skip.
const redoable = [];

const shownRecord = () => opened ?? queue[0];
const isBlocked = () => !$("problem").hidden;

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

// The second click of a double click would land on the next record.
const singleClick = (action) => (event) => event.detail > 1 || action();

function confirmThat(question, agreement) {
  $("question").textContent = question;
  $("agree").textContent = agreement;
  $("dialog").returnValue = "";
  $("dialog").showModal();
  return new Promise((resolve) => ($("dialog").onclose = () => resolve($("dialog").returnValue === "yes")));
}

// Talking to the server.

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
  const isUnsaved = unsaved.length > 0;
  $("reason").textContent = (isUnsaved ? "Not saved: " : "") + error.message;
  $("problem").hidden = false;
  $("discard").hidden = !isUnsaved;
  $("retry").focus();
}

// Changes are sent one at a time. One that fails stays in the list, and holds up those after it.
function save(action, keywords) {
  return new Promise((resolve) => {
    unsaved.push({ action, keywords, resolve });
    if (unsaved.length === 1) sendChanges();
  });
}

async function sendChanges() {
  $("problem").hidden = true;
  while (unsaved.length) {
    $("saved").textContent = "Saving…";
    let reply;
    try {
      reply = await ask(unsaved[0].action, unsaved[0].keywords);
    } catch (error) {
      $("saved").textContent = "Not saved";
      return complain(error);
    }
    unsaved.shift().resolve(reply);
    showStatus(reply);
    $("saved").textContent = reply.conflicts?.length ? "Not all saved" : "Saved.";
  }
}

function discardChange() {
  unsaved.shift();
  forgetSteps("That change was discarded.");
  $("saved").textContent = "";
  sendChanges();
}

// Answers, and taking them back.

// Saves a step, or its reverse. A record that was answered elsewhere leaves the step, and is shown.
async function saveStep(step, isReversed = false) {
  const answers = step.records.map(({ id, picked, labels }) =>
    isReversed ? { id, picked, labels, previous: step.labels } : { id, picked, labels: step.labels, previous: labels });
  const { conflicts } = await save("answer", { answers });
  for (const record of conflicts) showConflict(record, answers.find(({ id }) => id === record.id).labels);
  if (conflicts.length) {
    step.records = without(step.records, conflicts);
    for (const steps of [undoable, redoable]) {
      if (!step.records.length && steps.includes(step)) steps.splice(steps.indexOf(step), 1);
    }
    const others = step.records.length ? ` The change to the other ${rows(step.records.length)} was saved.` : "";
    showLast(`${rows(conflicts.length)} had been answered elsewhere.${others}`);
  }
  for (const record of step.records) updateLists({ ...record, labels: isReversed ? record.labels : step.labels });
  conflicts.forEach(updateLists);
}

function takeStep(step) {
  undoable.push(step);
  queue = without(queue, step.records);
  if (step.labels) {
    saveStep(step);
    showLast(`Gave ${quote(step.labels)} to ${describeRows(step.records)}`);
  } else {
    skipping = ask("skip", { id: step.records[0].id }).catch(complain);
    showLast(`Skipped ${describeRows(step.records)}`);
  }
  showRecord();
  fetchRecords();
}

// Gives `labels` to some records, or skips one if that is null.
function answer(records, labels) {
  if (isBlocked()) return;
  redoable.length = 0;
  takeStep({ records, labels });
}

function undo() {
  if (!undoable.length || isBlocked()) return;
  const step = undoable.pop();
  redoable.push(step);
  if (step.labels) saveStep(step, true);
  showLast(`Took back ${step.labels ? `${quote(step.labels)} from` : "the skip of"} ${describeRows(step.records)}`);
  const [first, ...others] = step.records;
  if (!others.length && !first.labels) queue = [first, ...without(queue, [first])];
  showRecord();
  fetchRecords();
}

function redo() {
  if (redoable.length && !isBlocked()) takeStep(redoable.pop());
}

function forgetSteps(message) {
  undoable.length = redoable.length = 0;
  showLast(message);
}

function describeRows(records) {
  if (records.length > 1) return `${rows(records.length)}.`;
  const [record] = records;
  return `row ${record.row}: ${record.title} ${contentOf(record).slice(0, LAST_CHARS)}`;
}

function showLast(message) {
  $("last").textContent = message;
  $("undo").disabled = !undoable.length;
  $("redo").hidden = !redoable.length;
}

function showConflict(record, mine) {
  const describe = (labels) => (labels ? quote(labels) : "no answer");
  const keep = make("button", {}, `Keep ${describe(record.labels)}`);
  keep.onclick = () => {
    panel.remove();
    if (!unsaved.length && !$("conflicts").children.length) $("saved").textContent = "Saved.";
  };
  const replace = make("button", { hidden: !mine }, `Change it to ${describe(mine)}`);
  replace.onclick = () => {
    if (isBlocked()) return;
    panel.remove();
    answer([record], mine);
  };
  const panel = make("div", { className: "warning" },
    make("p", {}, `Row ${record.row} was given ${describe(record.labels)} elsewhere, and ${describe(mine)} here.`),
    textOf(record), make("p", { className: "actions" }, keep, replace));
  $("conflicts").append(panel);
}

async function rename() {
  if (!$("old").value || isBlocked()) return;
  const names = { old: $("old").value, new: $("new").value };
  let reply = await save("rename", names);
  const other = reply.merges_into;
  if (other) {
    $("saved").textContent = "";
    const size = (label) => rows(status.labels.find(({ name }) => name === label)?.count ?? 0);
    const question = `Merge “${names.old}” (${size(names.old)}) into “${other}” (${size(other)})? This cannot be undone.`;
    if (!(await confirmThat(question, "Merge"))) return;
    reply = await save("rename", { ...names, merge: true });
  }
  $("new").value = "";
  forgetSteps(`“${names.old}” is now “${other ?? names.new}”. ${reply.note}`);
  opened = null;
  showView();
}

// The progress, and the list of labels.

function describeAdvice() {
  if (status.n_wanted) return `Go on for about ${rows(status.n_wanted)}.`;
  if (status.n_labelled >= status.n_texts) return "All rows are labelled. Train the final model.";
  return "You can stop here, and train the final model. More rows would add little.";
}

function describeAccuracy() {
  if (!status.accuracy) return "One row in four is drawn at random. The accuracy is shown once ten of those have been guessed and answered.";
  const { accuracy, interval, n_texts } = status.accuracy;
  return `The guess was right for ${percent(accuracy)} of the last ${n_texts} random rows (95% interval ${interval.map(percent).join(" to ")}).`;
}

function showStatus(news) {
  const hasNewCounts = JSON.stringify(news.labels) !== JSON.stringify(status.labels);
  const hasNewLabels = news.labels.length !== status.labels.length;
  status = news;
  $("progress").textContent = `${number(status.n_labelled)} of ${number(status.n_texts)} labelled`;
  $("advice").textContent = describeAdvice();
  $("accuracy").textContent = describeAccuracy();
  $("command").textContent = status.command;
  if (hasNewCounts) showLabels();
  if (hasNewLabels) showChoices();
}

function showLabels() {
  const most = Math.max(1, ...status.labels.map(({ count }) => count));
  $("counts").replaceChildren(...status.labels.map(({ name, count }) => make("tr", {},
    make("th", { scope: "row" }, make("bdi", {}, name)),
    make("td", { className: "bar", style: `--v:${count / most}` }, count))));
  for (const [id, first] of [["labels", []], ["old", []], ["only", [new Option("All labels", "")]]]) {
    const selected = $(id).value;
    $(id).replaceChildren(...first, ...status.labels.map(({ name }) => new Option(name, name, false, name === selected)));
  }
}

// One record at a time.

function fetchRecords() {
  fetching = fetching.then(async () => {
    while (queue.length < 2) {
      await skipping;
      const nSteps = undoable.length;
      const sent = unsaved.flatMap(({ keywords }) => keywords.answers ?? []).filter(({ labels }) => labels);
      const { record } = await ask("next", { held: [...queue, ...sent].map(({ id }) => id) });
      const wasEmpty = !queue.length;
      const answeredMeanwhile = undoable.slice(nSteps).flatMap((step) => step.records);
      isFinished = !record;
      if (record) queue.push(...without([record], [...queue, ...answeredMeanwhile]));
      if (wasEmpty && !opened) showRecord();
      if (isFinished) break;
    }
  }).catch(complain);
}

function showRecord() {
  const record = shownRecord();
  ticked = new Set(record?.labels ?? []);
  $("answering").hidden = $("similar").hidden = !record;
  $("skip").hidden = !record || !!opened;
  $("current").hidden = $("back").hidden = !opened;
  if (opened) $("current").textContent = `This row has ${quote(opened.labels)}. Choose a label to change that.`;
  clearTyping();
  if (!record) return $("record").replaceChildren(isFinished ? "There is no row left to label." : "");
  const columns = record.columns.map(([name, cell]) => `${name}: ${cell}`);
  const chips = [`row ${record.row}`, record.skipped && !record.labels ? "skipped before" : record.picked, ...columns];
  const runs = record.body.map(([text, isBoilerplate]) =>
    isBoilerplate ? make("details", {}, make("summary", {}, "boilerplate"), text) : text);
  $("record").replaceChildren(
    make("h3", { dir: "auto", hidden: !record.title }, record.title),
    make("p", { className: "note" }, ...chips.map((text) => make("bdi", { className: "chip" }, text))),
    make("div", { className: "body", dir: "auto" }, ...runs));
  $("record").scrollTop = 0;
}

function clearTyping() {
  $("find").value = "";
  onTyping();
}

function onTyping() {
  stopDigitTimer();
  target = 0;
  showChoices();
}

// Lists the labels to offer: the likeliest, or else what was typed and then the labels that have it.
function listChoices(typed) {
  const known = status.labels.map(({ name }) => name);
  const guessed = (shownRecord()?.guesses ?? []).map(([name]) => name).filter((name) => known.includes(name));
  let names = [...new Set([...guessed, ...known, ...ticked])];
  if (typed) {
    const exact = names.find((name) => name === typed) ?? names.find((name) => nameKey(name) === nameKey(typed));
    const words = withoutAccents(typed).split(" ");
    const matches = names.filter((name) => words.every((word) => withoutAccents(name).includes(word)));
    names = [...new Set([exact ?? typed, ...matches])];
  }
  return names.filter((name, place) => place < N_KEYS || (!typed && ticked.has(name)));
}

// A digit that a label's name starts with is no key, so that the name can be typed.
const isKey = (digit) => !status.labels.some(({ name }) => name.startsWith(digit));

function showChoices() {
  const typed = digitTimer ? "" : $("find").value.trim();
  const guesses = new Map(shownRecord()?.guesses);
  const descriptions = new Map(status.labels.map(({ name, about }) => [name, about]));
  const keyOf = (place) => {
    if (typed) return { [target]: "Enter", [target + 1]: "↓" }[place] ?? "";
    return place < N_KEYS && isKey(place + 1) ? `${place + 1}` : "";
  };
  $("choices").replaceChildren(...listChoices(typed).map((name, place) => {
    const note = !descriptions.has(name) ? "new label" : guesses.has(name) ? percent(guesses.get(name)) : "";
    const button = make("button", { title: descriptions.get(name) ?? "", value: name, onclick: singleClick(() => choose(name)) },
      make("kbd", { hidden: !keyOf(place) }, keyOf(place)), make("bdi", {}, name), make("small", {}, note));
    button.classList.toggle("target", !!typed && place === target);
    if ($("several").checked) button.ariaPressed = ticked.has(name);
    return button;
  }));
  $("confirm").hidden = !($("several").checked && shownRecord());
}

function choose(name) {
  if (!$("several").checked) return answerShown([name]);
  if (!ticked.delete(name)) ticked.add(name);
  clearTyping();
  $("record").focus();
}

async function saveTicked() {
  if (ticked.size || (await confirmThat("No label is ticked. Does none of the labels fit this text?", "Save with no label"))) {
    answerShown([...ticked]);
  }
}

function answerShown(labels) {
  const record = shownRecord();
  if (!record || isBlocked()) return;
  if (opened) location.hash = "review";
  answer([record], labels);
  $("record").focus();
}

// The keyboard.

function stopDigitTimer() {
  clearTimeout(digitTimer);
  digitTimer = null;
}

// A digit may begin a name such as "2FA problem", so it waits in the box before it acts as a key.
function holdDigit(digit) {
  stopDigitTimer();
  $("find").value += digit;
  $("find").focus();
  digitTimer = setTimeout(pressDigits, DIGIT_MS);
}

function pressDigits() {
  const digits = [...$("find").value];
  const names = digits.map((digit) => isKey(digit) && $("choices").children[digit - 1]?.value);
  onTyping();
  if (names.every(Boolean) && (names.length === 1 || $("several").checked)) names.forEach(choose);
}

function onKeyInBox(event) {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!step || !$("find").value.trim()) return;
  event.preventDefault();
  target = Math.max(0, Math.min(target + step, $("choices").children.length - 1));
  showChoices();
}

function onKey(event) {
  if ($("dialog").open || event.altKey || event.isComposing) return;
  const isLabelling = !$("label-view").hidden;
  const isControl = event.ctrlKey || event.metaKey;
  const isDigit = /^\d$/.test(event.key) && !isControl;
  const act = (action) => {
    event.preventDefault();
    if (!event.repeat) action();
  };

  if (digitTimer && isDigit) return act(() => holdDigit(event.key));
  if (digitTimer && event.key === "Enter") {
    return act(() => {
      pressDigits();
      if ($("several").checked && !$("find").value) saveTicked();
    });
  }
  if (digitTimer) onTyping();
  if (isLabelling && event.key === "Escape") {
    if (opened && !$("find").value) location.hash = "review";
    clearTyping();
    return $("record").focus();
  }
  if (event.target === $("find")) return onKeyInBox(event);
  if (event.target.matches("select, input:not([type=checkbox])")) return;

  const isUndo = isControl ? event.key.toLowerCase() === "z" : event.key === "ArrowLeft";
  if (isUndo) return act(event.shiftKey ? redo : undo);
  if (!isLabelling || isControl || !shownRecord()) return;
  if (isDigit && isKey(event.key) && !$("find").value) return act(() => holdDigit(event.key));
  if (event.key === "ArrowRight" && !opened) return act(() => answerShown(null));
  if (event.key === "Enter" && $("several").checked && !event.target.matches("button, a, summary")) return act(saveTicked);
  if (/^\S$/u.test(event.key)) $("find").focus();
}

// Lists of records.

const contentOf = (record) => record.body.filter(([, isBoilerplate]) => !isBoilerplate).map(([text]) => text).join(" ");

// Shows a record's first lines, after any `box` to tick, with a button for all of it if there is more.
function textOf(record, box) {
  const whole = record.body.map(([text]) => text).join("");
  const hasBoilerplate = record.body.some(([, isBoilerplate]) => isBoilerplate);
  const body = make("span", {}, contentOf(record));
  const excerpt = make("span", { className: "excerpt", dir: "auto" }, make("b", {}, record.title), record.title && "\n", body);
  const more = make("button", { type: "button", className: "link", hidden: true, ariaExpanded: false }, "Show all");
  const element = make("div", {}, box ? make("label", {}, box, excerpt) : excerpt, more);
  more.onclick = () => {
    const isOpen = (more.ariaExpanded = element.classList.toggle("opened"));
    body.textContent = isOpen ? whole : contentOf(record);
    more.textContent = isOpen ? "Show less" : "Show all";
  };
  new ResizeObserver(() => {
    if (hasBoilerplate || excerpt.scrollHeight > excerpt.clientHeight) more.hidden = false;
  }).observe(excerpt);
  return element;
}

// Tells the items of all lists that a record's labels have changed.
function updateLists(record) {
  for (const item of document.querySelectorAll(`li[data-id="${record.id}"]`)) item.update(record.labels);
}

function listItem(record, update, ...children) {
  const item = make("li", { update }, ...children);
  item.dataset.id = record.id;
  return item;
}

function labelTogether(records, isTicked, prompt) {
  const boxes = records.map(() => make("input", { type: "checkbox", checked: isTicked }));
  const items = records.map((record, n) => listItem(record, (labels) => (items[n].hidden = !!labels), textOf(record, boxes[n])));
  const name = make("input", { required: true, autocomplete: "off", placeholder: prompt, ariaLabel: prompt });
  name.setAttribute("list", "labels");
  const tickAll = () => boxes.forEach((box) => (box.checked = true));
  const onsubmit = (event) => {
    event.preventDefault();
    const chosen = records.filter((_, n) => boxes[n].checked && !items[n].hidden);
    if (!name.value.trim() || isBlocked()) return;
    if (!chosen.length) return showLast("Tick the texts that should get this label.");
    answer(chosen, [name.value.trim()]);
    for (const record of chosen) updateLists({ ...record, labels: [] }); // A second Enter finds none.
  };
  return make("form", { onsubmit }, name,
    make("button", {}, "Label the ticked texts"),
    make("button", { type: "button", hidden: isTicked, onclick: tickAll }, "Tick all"),
    make("ul", { className: "rows" }, ...items));
}

function describeFound({ records, n_records }, what) {
  const cut = records.length < n_records ? ` The first ${records.length} are shown.` : "";
  return `Found ${rows(n_records)} ${what}.${cut}`;
}

async function search(keywords) {
  $("found").textContent = "Searching…";
  $("results").replaceChildren();
  const found = await ask("search", keywords);
  $("found").textContent = found.n_records === null
    ? "The most alike of the unlabelled rows come first."
    : describeFound(found, "with these words and no label yet");
  $("results").replaceChildren(found.records.length ? labelTogether(found.records, false, "Their label") : "");
}

async function showGroups() {
  const { groups } = await ask("groups");
  $("group-list").replaceChildren(...groups.map((group) => make("article", {},
    make("small", { className: "share" }, percent(group.share)),
    make("h3", { dir: "auto" }, group.words.join(", ")),
    labelTogether(group.records, true, "Name this group"))));
}

function reviewItem(record) {
  const verdict = make("span", {});
  const update = (labels) => {
    record = { ...record, labels };
    const differs = record.instead?.length && quote(record.instead) !== quote(labels ?? []);
    verdict.replaceChildren(
      ...(labels ?? []).map((name) => make("bdi", { className: "chip" }, name)),
      make("small", {}, differs ? ` The other rows suggest ${quote(record.instead)}.` : ""));
  };
  const onclick = () => {
    opened = { ...record, labels: record.labels ?? [] };
    location.hash = "label";
  };
  update(record.labels);
  const change = make("button", { onclick, ariaLabel: `Change the label of row ${record.row}` }, "Change label");
  return listItem(record, update, textOf(record), make("p", { className: "actions" }, verdict, change));
}

async function showReview() {
  $("reviewed").textContent = "Checking each label against the others…";
  const keywords = { label: $("only").value || null, query: $("filter").value };
  const found = await ask("review", keywords);
  if (keywords.label !== ($("only").value || null) || keywords.query !== $("filter").value) return showReview();
  $("reviewed").textContent = describeFound(found, "with a label");
  $("review-list").replaceChildren(...found.records.map(reviewItem));
}

// The views.

function showView() {
  const view = VIEWS.find((name) => location.hash === `#${name}`) ?? (status.labels.length ? "label" : "groups");
  for (const name of VIEWS) {
    $(`${name}-view`).hidden = name !== view;
    document.querySelector(`nav a[href="#${name}"]`).ariaCurrent = name === view ? "page" : null;
  }
  const returnedFrom = opened;
  if (view !== "label") opened = null;
  showRecord();
  if (view === "label") {
    fetchRecords();
    $("record").focus();
  }
  if (view === "groups") showGroups().catch(complain);
  if (view === "search") $("query").focus();
  if (view === "review" && !returnedFrom) showReview().catch(complain);
  if (view === "review" && returnedFrom) document.querySelector(`#review-list [data-id="${returnedFrom.id}"] .actions button`).focus();
}

function onSubmit(id, action) {
  $(id).onsubmit = (event) => {
    event.preventDefault();
    Promise.resolve(action(event)).catch(complain);
  };
}

async function start() {
  showStatus(await ask("status"));
  while (!status.ready) {
    $("loading").textContent = `Reading the file. ${status.message}`;
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
    showStatus(await ask("status"));
  }
  $("loading").hidden = true;
  $("work").hidden = false;
  $("several").checked = status.multi_label;
  onhashchange = showView;
  onkeydown = (event) => void onKey(event);
  showView();
}

$("find").oninput = $("several").onchange = onTyping;
$("confirm").onclick = singleClick(saveTicked);
$("skip").onclick = singleClick(() => answerShown(null));
$("undo").onclick = singleClick(undo);
$("redo").onclick = singleClick(redo);
$("back").onclick = () => (location.hash = "review");
$("similar").onclick = () => {
  search({ like: shownRecord().id }).catch(complain);
  location.hash = "search";
};
$("only").onchange = () => showReview().catch(complain);
$("retry").onclick = () => (unsaved.length ? sendChanges() : location.reload());
$("discard").onclick = discardChange;
onSubmit("typed", () => $("find").value.trim() && $("choices").children[target].click());
onSubmit("searching", (event) => search({ query: $("query").value, by_meaning: event.submitter === $("by-meaning") }));
onSubmit("filtering", showReview);
onSubmit("renaming", rename);
onbeforeunload = (event) => void ((unsaved.length || $("conflicts").children.length) && event.preventDefault());
start().catch(complain);
