"use strict";

// A closed <details> would print as its summary alone.
addEventListener("beforeprint", () => {
  const closed = [...document.querySelectorAll("details:not([open])")];
  const show = (open) => closed.forEach((details) => (details.open = open));
  show(true);
  addEventListener("afterprint", () => show(false), { once: true });
});

function showCases({ kinds, cases }) {
  const PAGE = 25;
  const COLUMNS = { arm: 0, scope: 1, slice: 2, outcome: 4 };
  const OUTCOMES = {
    TP: "✓ TP, found", FN: "✕ FN, missed", FP: "✕ FP, false alarm", TN: "✓ TN, left alone",
    correct: "✓ correct", wrong: "✕ wrong", quiet: "✓ quiet", alarm: "✕ alarm",
  };
  const part = (name) => document.getElementById(`case-${name}`);
  const wording = (column, word) => (column === COLUMNS.outcome && OUTCOMES[word]) || word;
  const names = cases.map(([name]) => name.toLowerCase());
  const texts = kinds.map((kind) => kind.join("\n").toLowerCase());
  const arms = cases[0].length - 1;
  const total = (cases.length * arms).toLocaleString("en");
  let found = [];
  let start = 0;

  function filter() {
    const text = part("text").value.trim().toLowerCase();
    const chosen = Object.entries(COLUMNS).map(([name, column]) => [column, part(name).value]);
    const fits = kinds.map((kind) => chosen.every(([at, word]) => !word || kind[at] === word));
    const says = texts.map((words) => words.includes(text));
    found = [];
    cases.forEach((row, index) => {
      for (let arm = 0; arm < arms; arm++) {
        const kind = row[arm + 1];
        if (fits[kind] && (says[kind] || names[index].includes(text))) {
          found.push(index * arms + arm);
        }
      }
    });
    draw(0);
  }

  function draw(from) {
    start = from;
    const end = Math.min(start + PAGE, found.length);
    part("rows").replaceChildren();
    for (const number of found.slice(start, end)) {
      const row = cases[Math.floor(number / arms)];
      const line = part("rows").insertRow();
      line.insertCell().textContent = row[0];
      kinds[row[1 + (number % arms)]].forEach((word, column) => {
        const cell = line.insertCell();
        cell.textContent = wording(column, word);
        if (column === COLUMNS.outcome) cell.className = cell.textContent[0] === "✕" ? "bad" : "";
      });
    }
    const [first, last, all] = [start + 1, end, found.length].map((n) => n.toLocaleString("en"));
    part("count").textContent = found.length
      ? `Rows ${first} to ${last} of ${all} that match, out of ${total}.`
      : `No row matches, out of ${total}.`;
    part("previous").disabled = start === 0;
    part("next").disabled = end === found.length;
  }

  for (const [name, column] of Object.entries(COLUMNS)) {
    const words = [...new Set(kinds.map((kind) => kind[column]))].filter(Boolean).sort();
    words.forEach((word) => part(name).add(new Option(wording(column, word), word)));
    part(name).disabled = !words.length;
    part(name).addEventListener("change", filter);
  }
  part("text").addEventListener("input", filter);
  part("previous").addEventListener("click", () => draw(start - PAGE));
  part("next").addEventListener("click", () => draw(start + PAGE));
  part("browser").hidden = false;
  filter();
}

const data = document.getElementById("case-data");
if (data) showCases(JSON.parse(data.textContent));
