"use strict";
// Users' text is only ever read here, never parsed as HTML.
const one = (selector) => document.querySelector(selector);
const all = (selector) => [...document.querySelectorAll(selector)];

function showExample() {
  const chosen = one("#example")?.selectedIndex;
  all(".example").forEach((example, index) => (example.hidden = index !== chosen));
}

// A word is found by its beginning, whatever its case, accents or plural ending.
const fold = (text) => text.toLowerCase().normalize("NFKD").replace(/\p{M}/gu, "");
const wordsOf = (text) => fold(text).match(/[\p{L}\p{N}]+|\p{Extended_Pictographic}/gu) ?? [];
const singulars = (word) => [word, word.replace(/(?<=..)ies$/, "y"), word.replace(/(?<=...)es$/, ""), word.replace(/(?<=...)s$/, "")];
const UNSPACED = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}]/u;

function isFound(wanted, words) {
  if (UNSPACED.test(wanted)) return words.some((word) => word.includes(wanted));
  return words.some((word) => word.startsWith(wanted) || singulars(wanted).includes(word));
}

function search() {
  if (!one("#search")) return;
  const wanted = wordsOf(one("#search").value);
  const cards = all(one("#search").dataset.among);
  for (const card of cards) {
    const words = wordsOf(card.textContent);
    card.hidden = !wanted.every((word) => isFound(word, words));
  }
  const found = cards.filter((card) => !card.hidden).length;
  one("#found").textContent = wanted.length ? `${found} of ${cards.length}` : "";
}

one("#example")?.addEventListener("change", showExample);
one("#search")?.addEventListener("input", search);
// After Back, the browser restores the menu and the search box without telling them.
for (const event of ["pageshow", "popstate"]) {
  addEventListener(event, () => setTimeout(() => [showExample(), search()]));
}
