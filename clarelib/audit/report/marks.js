// A person's marks. The browser keeps them by their texts, for all reports and all tabs together.
const STORE = "clarelib marks";
const $ = id => document.getElementById(id);
const count = (number, word, many = word) => `${number.toLocaleString("en")} ${number === 1 ? word : many}`;
const successes = rows.filter(row => row.key);
let marks = {};
let saved = null;  // the content of the file of marks that was last saved

// It reads the store first, since another tab may have added to it.
function remember(changes = {}) {
  try {
    marks = { ...marks, ...JSON.parse(localStorage.getItem(STORE)), ...changes };
    if (Object.keys(changes).length) localStorage.setItem(STORE, JSON.stringify(marks));
  } catch {
    Object.assign(marks, changes);
    $("notice").textContent = "This browser keeps no marks over a reload; save them.";
  }
  showMarks();
}

const markOf = row => row.key && (marks[row.key] || "unmarked");
const ownMarks = () => successes.filter(row => marks[row.key]).map(row => [row.key, marks[row.key]]);
const marksFile = () => JSON.stringify({ marks: Object.fromEntries(ownMarks()) }, null, 1);
const marked = mark => successes.filter(row => markOf(row) === mark);

function showMarks() {
  for (const article of document.querySelectorAll("article[data-key]")) {
    article.className = marks[article.dataset.key] || "";
    for (const button of article.querySelectorAll("button")) {
      button.ariaPressed = button.value === article.className;
    }
  }
  const tally = ["accepted", "rejected"].map(mark => count(marked(mark).length, mark));
  $("marked").textContent = successes.length ? `You have marked ${tally.join(" and ")}.` : "";
  if (saved !== null && saved !== marksFile()) $("notice").textContent = "There are unsaved marks.";
}

function download(name, content, what) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([content]));
  link.download = name;
  link.click();
  $("notice").textContent = `${what} saved as ${name}.`;
}

$("save").onclick = () => {
  remember();
  saved = marksFile();
  download(`${runName}.marks.json`, saved, count(ownMarks().length, "mark", "marks"));
};

$("export").onclick = () => {
  remember();
  const lines = marked("accepted").sort((a, b) => a.index - b.index).map(row => {
    const [text, text_pair] = [row.final].flat();
    // Without gold labels it is only the model's guess, and must not pass for a label.
    const label = { [hasLabels ? "label" : "victim_label"]: row.training_label };
    return JSON.stringify({ text, text_pair, ...label, source_row: row.source }) + "\n";
  });
  if (!lines.length) $("notice").textContent = "There is nothing to export: accept a row first.";
  else download(`${runName}.accepted.jsonl`, lines.join(""), count(lines.length, "training row", "training rows"));
};

function load(loaded) {
  remember();
  const inFile = successes.map(row => row.key).filter(key => loaded[key]);
  const disputed = inFile.filter(key => marks[key] && marks[key] !== loaded[key]);
  const take = keys => remember(Object.fromEntries(keys.map(key => [key, loaded[key]])));
  take(inFile.filter(key => !marks[key]));
  $("notice").textContent = `${count(inFile.length - disputed.length, "mark", "marks")} loaded.`;

  $("conflict").hidden = !disputed.length;
  $("conflict").firstChild.textContent = `The file and this page disagree on ${count(disputed.length, "of the marks")}.`;
  $("keep-own").onclick = () => { $("conflict").hidden = true; };
  $("take-loaded").onclick = () => { take(disputed); $("conflict").hidden = true; };
}

$("load").onchange = async () => {
  try {
    const file = JSON.parse(await $("load").files[0].text());
    if (!file.marks) throw new TypeError("no marks");
    load(file.marks);
  } catch {
    $("notice").textContent = "That is not a file of marks.";
  }
  $("load").value = "";  // so that the same file can be loaded again
};

addEventListener("storage", () => remember());
