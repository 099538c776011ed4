const PAGE = 100, STORE = "clarelib marks", $ = id => document.getElementById(id);
const element = (tag, ...children) => { const made = document.createElement(tag); made.append(...children); return made; };
// Only letters and digits are compared, so spaces, quotes and letter case never hide a match.
const bare = text => text.toLowerCase().replace(/[^\p{L}\p{N}]/gu, "");
const without = (row, style) => bare(row.pieces.filter(piece => piece[0] !== style).map(piece => piece[1]).join(""));
const successes = rows.filter(row => row.key), count = (number, word) => `${number.toLocaleString("en")} ${word}`;
let marks = {}, shown = PAGE;

// Marks are kept by their texts, for all reports together. The store is read first, since another tab may have added to it.
function remember(changes) {
  try {
    marks = { ...marks, ...JSON.parse(localStorage.getItem(STORE)), ...changes };
    if (Object.keys(changes).length) localStorage.setItem(STORE, JSON.stringify(marks));
  } catch {
    Object.assign(marks, changes);
    $("notice").textContent = "This browser keeps no marks over a reload; save them.";
  }
}
const markOf = row => row.key && (marks[row.key] || "unmarked");

function showMarks() {
  for (const article of document.querySelectorAll("article[data-key]")) {
    article.className = marks[article.dataset.key] || "";
    for (const button of article.querySelectorAll("button")) button.ariaPressed = button.value === article.className;
  }
  const tally = ["accepted", "rejected"].map(mark => count(successes.filter(row => markOf(row) === mark).length, mark));
  $("marked").textContent = successes.length ? `You have marked ${tally.join(" and ")}.` : "";
}

function card(row) {
  const labels = row.label === null ? [] : [String(row.label) + (row.predicted === null || row.predicted === row.label ? "" : ` → ${row.predicted}`)];
  const facts = row.key ? [count(row.edits, row.edits === 1 ? "edit" : "edits"), row.judge && `the judge ${row.judge} it`] : [row.reason];
  const head = [`row ${row.index}`, ...labels, ...facts, row.queries && count(row.queries, row.queries === 1 ? "query" : "queries")].filter(Boolean);
  const text = row.pieces.map(([style, piece]) => style === "same" ? piece : element(style === "old" ? "del" : "ins", piece));
  const article = element("article", element("b", row.outcome), " ", element("small", head.join(" · ")), element("p", ...text));
  if (row.key) {
    article.dataset.key = row.key;
    for (const [value, words] of [["accepted", "Accept"], ["rejected", "Reject"]]) {
      const onclick = () => { remember({ [row.key]: markOf(row) === value ? "" : value }); showMarks(); };
      article.append(Object.assign(element("button", words), { value, onclick }), " ");
    }
  }
  return article;
}

function show() {
  const typed = $("search").value.trim(), wanted = bare(typed), number = typed.match(/^(?:row\s*|#)?(\d+)$/i)?.[1], order = $("order").value;
  const isNumbered = row => number !== undefined && row.index === Number(number);
  const holds = row => wanted ? (row.texts ??= ["new", "old"].map(style => without(row, style))).some(text => text.includes(wanted))
    : row.pieces.some(piece => piece[1].includes(typed));
  const chosen = (id, value) => !$(id).value || $(id).value === String(value);
  const found = rows.filter(row => chosen("outcome", row.outcome) && chosen("label", row.label) && chosen("judge", row.judge)
    && chosen("mark", markOf(row)) && (isNumbered(row) || holds(row)));
  found.sort((a, b) => isNumbered(b) - isNumbered(a) || (order ? (a[order] ?? 1e9) - (b[order] ?? 1e9) : 0));
  $("rows").replaceChildren(...found.slice(0, shown).map(card));
  $("more").hidden = found.length <= shown;
  $("count").textContent = `${count(found.length, "of")} ${count(rows.length, "rows")} match.`;
  showMarks();
}

function download(name, content, notice) {
  Object.assign(element("a"), { href: URL.createObjectURL(new Blob([content])), download: name }).click();
  $("notice").textContent = `${notice} saved as ${name}.`;
}
$("save").onclick = () => {
  const own = successes.filter(row => marks[row.key]).map(row => [row.key, marks[row.key]]);
  download(`${runName}.marks.json`, JSON.stringify({ marks: Object.fromEntries(own) }, null, 1), count(own.length, "marks"));
};
$("export").onclick = () => {
  const accepted = successes.filter(row => markOf(row) === "accepted").sort((a, b) => a.index - b.index);
  const lines = accepted.map(({ final, label }) => JSON.stringify(Array.isArray(final) ? { text: final[0], text_pair: final[1], label } : { text: final, label }) + "\n");
  download(`${runName}.accepted.jsonl`, lines.join(""), count(lines.length, "training rows"));
};
$("load").onchange = async ({ target: { files: [file] } }) => {
  try {
    const loaded = JSON.parse(await file.text()).marks;
    $("notice").textContent = `${count(successes.filter(row => loaded[row.key]).length, "marks")} loaded.`;
    remember(loaded);
    show();
  } catch { $("notice").textContent = "That is not a file of marks."; }
};
$("more").onclick = () => { shown += PAGE; show(); };
document.forms[0].oninput = () => { shown = PAGE; show(); };
document.forms[0].onsubmit = () => false;
$("label").append(...[...new Set(rows.filter(row => row.label !== null).map(row => String(row.label)))].sort().map(label => new Option(label, label)));
$("best")?.append(...successes.slice(0, 3).map(card));
// Also after Back, so that the rows always agree with the filters.
addEventListener("pageshow", () => { remember({}); show(); });
