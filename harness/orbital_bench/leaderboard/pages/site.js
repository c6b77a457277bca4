// Sorting and filtering. The page is complete without them, and a rank never changes with the order.
// The address holds every choice, and controls, table and plots are all set from it. So Back keeps them in step.
"use strict";

const collator = new Intl.Collator("en", { numeric: true });

// Such as 1,200 or 64k. NaN for anything else, and so for what was not measured.
function number(text) {
  // A comma counts only between thousands: in 1,5k it is a decimal one.
  const plain = text.replace(/\s|,(?=\d{3}(?!\d))/g, "");
  const [, digits, prefix] = /^([\d.]+(?:e[+-]?\d+)?)([kmg]?)$/i.exec(plain) ?? [];
  return digits ? Number(digits) * 1000 ** ["", "k", "m", "g"].indexOf(prefix.toLowerCase()) : NaN;
}

function sort(headings, rows, order) {
  const descending = order.startsWith("-");
  const heading = headings.find((one) => one.textContent === order.slice(descending ? 1 : 0));
  for (const other of headings) other.removeAttribute("aria-sort");
  if (!heading) return rows;
  heading.setAttribute("aria-sort", descending ? "descending" : "ascending");

  const numeric = heading.classList.contains("number");
  const keyed = rows.map((row) => {
    const text = row.cells[heading.cellIndex].textContent;
    return { row, key: numeric ? number(text) : text };
  });
  const compare = numeric ? (a, b) => a - b : collator.compare;
  const present = keyed.filter(({ key }) => !Number.isNaN(key));
  present.sort((a, b) => (descending ? -1 : 1) * compare(a.key, b.key));
  // What was not measured stays last, in either direction.
  const absent = keyed.filter(({ key }) => Number.isNaN(key));
  return [...present, ...absent].map(({ row }) => row);
}

function filter(board, form, entries) {
  const words = form.elements.text.value.toLowerCase().split(/\s+/);
  const show = form.elements.show.value;
  const limits = [...form.querySelectorAll("[data-column]")].filter((input) => input.value.trim());
  const kept = new Set();
  for (const row of entries) {
    const name = row.querySelector(".name").textContent.toLowerCase();
    // A cost that was not counted is within no limit.
    const within = limits.every((input) => number(row.cells[input.dataset.column].textContent) <= number(input.value));
    if (within && words.every((word) => name.includes(word)) && (!show || show in row.dataset)) kept.add(row.dataset.entry);
  }
  for (const element of board.querySelectorAll("[data-entry]")) {
    element.classList.toggle("filtered-out", !kept.has(element.dataset.entry));
  }
  const unread = limits.some((input) => Number.isNaN(number(input.value)));
  form.querySelector("output").value = unread ? "Give a limit as 2000, 64k or 1.5M" : `${kept.size} of ${entries.length} shown`;
}

for (const form of document.querySelectorAll(".filters")) {
  const board = form.closest(".board");
  const [headings, rows] = ["th", "tbody tr"].map((selector) => [...board.querySelectorAll(selector)]);
  const key = (name) => `${board.id.replace("board-", "")}.${name}`;

  function draw() {
    const chosen = new URLSearchParams(location.search);
    for (const control of form.querySelectorAll("[name]")) control.value = chosen.get(key(control.name)) ?? "";
    board.querySelector("tbody").append(...sort(headings, rows, chosen.get(key("sort")) ?? ""));
    filter(board, form, rows.filter((row) => row.dataset.entry));
  }

  function choose(name, value) {
    const address = new URL(location);
    if (value) address.searchParams.set(key(name), value);
    else address.searchParams.delete(key(name));
    history.replaceState(null, "", address);
    draw();
  }

  for (const heading of headings) {
    heading.addEventListener("click", () => {
      const before = heading.getAttribute("aria-sort");
      const bestIsHighest = /^(Bal\. )?(union|clean|certified)$/i.test(heading.textContent);
      const descending = before ? before === "ascending" : bestIsHighest;
      choose("sort", (descending ? "-" : "") + heading.textContent);
    });
  }
  form.addEventListener("input", ({ target }) => choose(target.name, target.value));
  form.addEventListener("submit", (event) => event.preventDefault());
  for (const event of ["pageshow", "popstate"]) window.addEventListener(event, draw);
  form.hidden = false;
  draw();
}
