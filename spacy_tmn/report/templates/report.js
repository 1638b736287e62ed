"use strict";
// Users' text is only ever moved or set as text here, never parsed as HTML.
const one = (selector) => document.querySelector(selector);
const all = (selector) => [...document.querySelectorAll(selector)];

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

const labels = all("#confusions thead th").map((heading) => heading.title);

function describeCell(key) {
  const [row, column] = key.split("-");
  if (row === column) return `${labels[row]}, rightly`;
  if (labels[row] === "(none)") return `${labels[column]}, wrongly added`;
  if (labels[column] === "(none)") return `${labels[row]}, missed`;
  return `${labels[row]} taken for ${labels[column]}`;
}

function openCell(key) {
  const template = one(`#cell-${key}`);
  const list = element("ul", template.content.cloneNode(true));
  const count = `${list.children.length} of ${template.dataset.count} texts, the surest first`;
  one("#cell").replaceChildren(element("h3", describeCell(key)), element("small", count), list);
  one("button.open")?.classList.remove("open");
  one(`button[data-cell="${key}"]`).classList.add("open");
}

for (const button of all("button[data-cell]")) {
  button.title = `${describeCell(button.dataset.cell)}: ${button.textContent}`;
  button.addEventListener("click", () => {
    openCell(button.dataset.cell);
    one("#cell").scrollIntoView({ block: "nearest", behavior: "smooth" });
  });
}
if (one("template")) openCell(one("template").id.replace("cell-", ""));

one("#example")?.addEventListener("change", ({ target }) => {
  all(".example").forEach((example, index) => (example.hidden = index !== target.selectedIndex));
});

one("#search").addEventListener("input", ({ target }) => {
  const words = target.value.toLowerCase().split(/\s+/);
  const topics = all("#topics article");
  for (const topic of topics) {
    topic.hidden = !words.every((word) => topic.textContent.toLowerCase().includes(word));
  }
  const found = topics.filter((topic) => !topic.hidden).length;
  one("#found").textContent = target.value ? `${found} of ${topics.length} topics` : "";
});
