// The list of rows: its cards, its filters and its keys.
const PAGE = 100;
const FILTERS = ["search", "outcome", "label", "judge", "mark", "order"];
// The rows that matched when a filter last changed. Marking one does not move the others.
let found = [];

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

// --- Searching. Only letters and digits are compared, so spaces and quotes never hide a match.

const wordsOf = text => text.toLowerCase().match(/[\p{L}\p{N}]+/gu) ?? [];

// The row's words before the edits, and after them.
function versionsOf(row) {
  const without = style => row.pieces.filter(piece => piece[0] !== style).map(piece => piece[1]).join("");
  return row.versions ??= ["new", "old"].map(style => wordsOf(`${without(style)} ${row.other ?? ""}`));
}

// 3 for the row's number, 2 for whole words, 1 for a part of a word, and 0 for no match.
function closeness(row, typed) {
  const number = typed.match(/^(?:row\s*|#)?(\d+)$/i)?.[1];
  if (number !== undefined && row.index === Number(number)) return 3;
  const wanted = wordsOf(typed);
  if (!wanted.length) return Number(row.pieces.some(piece => piece[1].includes(typed)));
  const versions = versionsOf(row);
  if (versions.some(words => ` ${words.join(" ")} `.includes(` ${wanted.join(" ")} `))) return 2;
  return Number(versions.some(words => words.join("").includes(wanted.join(""))));
}

function highlighted(text, wanted, wholeWords) {
  if (!wanted.length) return [text];
  const any = `(${wanted.join("|")})`;
  const pattern = wholeWords ? `(?<![\\p{L}\\p{N}])${any}(?![\\p{L}\\p{N}])` : any;
  // Splitting at a group leaves the matches at the odd places.
  return text.split(new RegExp(pattern, "iu")).map((part, place) => place % 2 ? element("mark", part) : part);
}

// --- One row's card

const percent = share => `${(100 * share).toFixed(1)}%`;

function heading(row) {
  const parts = [`row ${row.index}`];
  if (row.label !== null) parts.push(`${hasLabels ? "true label" : "first answer"}: ${row.label}`);
  if (row.predicted !== null && row.predicted !== row.label) parts.push(`the model says: ${row.predicted}`);
  const unit = row.is_slip ? "typing slip" : "edit";
  parts.push(row.key ? count(row.edits, unit, `${unit}s`) : row.reason);
  if (row.confidence_after !== null) parts.push(`sure of the label: ${percent(row.confidence_before)} → ${percent(row.confidence_after)}`);
  if (row.judge) parts.push(`the judge ${row.judge} it`);
  if (row.queries) parts.push(count(row.queries, "query", "queries"));
  return [element("b", row.outcome), " ", element("small", parts.join(" · "))];
}

function paragraphs(row, typed) {
  const show = text => highlighted(text, wordsOf(typed), closeness(row, typed) > 1);
  const attacked = row.pieces.flatMap(([style, text]) =>
    style === "same" ? show(text) : element(style === "old" ? "del" : "ins", ...show(text)));
  if (!row.other) return [element("p", ...attacked)];
  return [["text", "First text"], ["text_pair", "Second text"]].map(([side, name]) => {
    const isAttacked = side === row.attacked;
    const title = element("small", isAttacked && row.key ? `${name}, edited: ` : `${name}: `);
    return element("p", title, ...isAttacked ? attacked : show(row.other));
  });
}

function card(row, typed = "") {
  const article = element("article", ...heading(row), ...paragraphs(row, typed));
  if (!row.key) return article;
  article.dataset.key = row.key;
  article.tabIndex = -1;
  for (const [value, words] of [["accepted", "Accept"], ["rejected", "Reject"]]) {
    const onclick = () => remember({ [row.key]: markOf(row) === value ? "" : value });
    article.append(Object.assign(element("button", words), { value, onclick }), " ");
  }
  return article;
}

// --- The list

function filter(shown = PAGE) {
  const typed = $("search").value.trim();
  const order = $("order").value;
  const chosen = (id, value) => !$(id).value || $(id).value === String(value);
  const last = Number.MAX_SAFE_INTEGER;
  found = rows
    .filter(row => ["outcome", "label", "judge"].every(id => chosen(id, row[id])) && chosen("mark", markOf(row)))
    .map(row => ({ row, closeness: closeness(row, typed) }))
    .filter(match => match.closeness)
    .sort((a, b) => b.closeness - a.closeness || (a.row[order] ?? last) - (b.row[order] ?? last))
    .map(match => match.row);
  $("count").textContent = `${count(found.length, "of")} ${count(rows.length, "row matches", "rows match")}.`;
  $("rows").replaceChildren();
  showMore(shown);
}

function showMore(more = PAGE) {
  const shown = $("rows").childElementCount;
  const typed = $("search").value.trim();
  $("rows").append(...found.slice(shown, shown + more).map(row => card(row, typed)));
  $("more").hidden = $("rows").childElementCount === found.length;
  showMarks();
}

// The filters and the place go into the browser's history, so that Back and reload keep them.
function keepPlace() {
  const filters = FILTERS.map(id => $(id).value);
  history.replaceState({ filters, shown: $("rows").childElementCount, scrollY }, "");
}

function restorePlace() {
  const { filters = [], shown = 0, scrollY = 0 } = history.state ?? {};
  FILTERS.forEach((id, number) => { $(id).value = filters[number] ?? ""; });
  remember();
  filter(Math.max(shown, PAGE));
  scrollTo(0, scrollY);
}

// --- Keys

// The focus stays among the cards where it is. With none, it goes to the first that is not out of sight above.
function move(step) {
  const current = document.activeElement.closest("article");
  const list = current?.parentElement ?? $("rows");
  const cards = () => [...list.querySelectorAll("article[data-key]")];
  const place = current ? cards().indexOf(current) + step : cards().findIndex(one => one.getBoundingClientRect().top >= 0);
  if (list === $("rows") && place === cards().length) showMore();
  const next = cards()[Math.max(0, place)];
  next?.focus();
  next?.scrollIntoView({ block: "center" });
}

document.onkeydown = event => {
  const { key, target, ctrlKey, metaKey, altKey } = event;
  if (key === "Enter" && target.id === "search") return move(1);
  if (target.id === "search" || ctrlKey || metaKey || altKey) return;
  const mark = { a: "accepted", r: "rejected" }[key];
  const current = target.closest("article")?.dataset.key;
  if (mark || key === "j" || key === "k") event.preventDefault();  // a filter would take it for a choice
  if (mark && current) remember({ [current]: mark });
  if (key === "j" || (mark && current)) move(1);
  if (key === "k") move(-1);
};

const labels = new Set(rows.filter(row => row.label !== null).map(row => String(row.label)));
$("label").append(...[...labels].sort().map(label => new Option(label, label)));
$("best")?.append(...successes.filter(row => row.judge !== "doubted").slice(0, 3).map(row => card(row)));
$("more").onclick = () => { showMore(); keepPlace(); };
document.forms[0].oninput = () => { filter(); keepPlace(); };
document.forms[0].onsubmit = () => false;
history.scrollRestoration = "manual";
addEventListener("scrollend", keepPlace);
addEventListener("pageshow", restorePlace);
