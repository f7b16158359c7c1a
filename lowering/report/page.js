const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const one = (selector) => document.querySelector(selector);
const shownSection = () => one("section:not([hidden])");

// An origin is a line of source as one Cell ran it. Elements list theirs by number.
const cellOf = JSON.parse(document.body.dataset.cells);
const originsOf = (element) => element.dataset.from.split(" ");
const isWithin = (path, cell) => path === cell || path.startsWith(`${cell}.`) || path.startsWith(`${cell}/`);
const instances = one("#instances select");
let chosenCell = "";

// Highlighting

function light(origins) {
  for (const lit of all(".lit")) lit.classList.remove("lit");
  const wanted = new Set(origins);
  const cells = new Set();
  for (const element of all("[data-from]")) {
    const own = originsOf(element);
    if (!own.some((origin) => wanted.has(origin))) continue;
    element.classList.add("lit");
    // An operator's last origin is its Cell.
    if (element.closest("#graph")) cells.add(cellOf[own.at(-1)]);
  }
  for (const element of all("[data-cell]")) {
    if ([...cells].some((path) => isWithin(path, element.dataset.cell))) element.classList.add("lit");
  }
}

function choose(element) {
  const wasChosen = element.matches(".chosen");
  one(".chosen")?.classList.remove("chosen");
  instances.replaceChildren();
  one("#instances").hidden = true;
  if (wasChosen) return light([]);
  element.classList.add("chosen");
  if (element.dataset.cell) {
    chosenCell = element.dataset.cell;
    return light(cellOf.flatMap((path, origin) => (isWithin(path, chosenCell) ? [`${origin}`] : [])));
  }
  // The first origin of an op is its own line. A line of source has one for each Cell that ran it.
  const origins = originsOf(element);
  const offered = element.closest("#Source") ? origins.filter((origin) => cellOf[origin]) : [];
  if (offered.length > 1) {
    const nearest = offered.find((origin) => isWithin(chosenCell, cellOf[origin]));
    instances.append(...offered.map((origin) => new Option(cellOf[origin], origin)));
    instances.append(new Option(`all ${offered.length} Cells`, element.dataset.from));
    instances.value = nearest ?? offered[0];
    one("#instances").hidden = false;
    return chooseInstance();
  }
  chosenCell = cellOf[origins[0]];
  light(element.closest("#Source") ? origins : [origins[0]]);
  reveal(element);
}

function chooseInstance() {
  const origins = instances.value.split(" ");
  chosenCell = cellOf[origins[0]];
  light(origins);
  reveal(one(".chosen"));
}

function reveal(skipped) {
  for (const box of all(".scrolls, #graph")) {
    if (box.contains(skipped)) continue;
    const operator = box.querySelector(".grouped .lit[data-from]");
    if (operator) openView(operator.closest("[data-view]").dataset.view);
    const lit = all(".lit", box).filter((element) => !element.closest("[hidden]"));
    // A kernel says more than its call or its buffers, and it is the longest run of lines.
    const runs = [];
    for (const line of lit) {
      if (line.previousElementSibling?.matches(".lit") && runs.length) runs.at(-1).push(line);
      else runs.push([line]);
    }
    runs.sort((a, b) => b.length - a.length)[0]?.[0].scrollIntoView({ block: "center" });
  }
}

// The graph

function openView(path) {
  const views = all("[data-view]");
  if (!views.some((view) => view.dataset.view === path)) return;
  for (const view of views) view.hidden = view.dataset.view !== path;
}

function openFirstView() {
  // A picture of nothing but the call of the whole network says little.
  const boxes = all('[data-view=""] g:not(.given)').slice(0, -1);
  openView((boxes.length === 1 && boxes[0].dataset.opens) || "");
}

function zoom(factor) {
  const section = shownSection();
  const before = Number(section.style.getPropertyValue("--zoom") || 1);
  let after = before * factor;
  if (factor === "fit") {
    const picture = all(".graph", section).find((svg) => !svg.closest("[hidden]"))?.viewBox.baseVal;
    const room = { width: section.clientWidth - 32, height: section.clientHeight - 90 };
    after = picture ? Math.min(1, room.width / picture.width, room.height / picture.height) : 1;
  }
  after = Math.min(Math.max(after, 0.01), 50);
  const scaled = (offset, size) => ((offset + size / 2) * after) / before - size / 2;
  const left = scaled(section.scrollLeft, section.clientWidth);
  const top = scaled(section.scrollTop, section.clientHeight);
  section.style.setProperty("--zoom", after);
  section.scrollTo(left, top);
}

// Searching

const SEARCHED = ".code > div, pre > *, summary, svg g, tr, .tree p";
let matches = [];
let current = 0;

function search() {
  for (const match of matches) match.classList.remove("found", "current");
  const text = one("#finder input").value.toLowerCase();
  // A closed picture is searched too, since stepping to a match opens it.
  const isMatch = (element) =>
    element.textContent.toLowerCase().includes(text) && !element.closest("[hidden]:not([data-view])");
  matches = text ? all(SEARCHED, shownSection()).filter(isMatch) : [];
  for (const match of matches) match.classList.add("found");
  one("#finder output").value = text ? "no match" : "";
  stepTo(0);
}

function stepTo(position) {
  if (!matches.length) return;
  matches[current]?.classList.remove("current");
  current = (position + matches.length) % matches.length;
  const match = matches[current];
  match.classList.add("current");
  openView(match.closest("[data-view]")?.dataset.view);
  for (const fold of all("details")) fold.open ||= fold.contains(match);
  match.scrollIntoView({ block: "center" });
  one("#finder output").value = `${current + 1} of ${matches.length}`;
}

// Controls

function show(tab) {
  for (const button of all("nav button")) {
    button.setAttribute("aria-pressed", button === tab);
    document.getElementById(button.value).hidden = button !== tab;
  }
  for (const control of all("[data-for]")) control.hidden = !control.dataset.for.includes(tab.value);
  reveal(null);
  search();
}

function applyOptions() {
  for (const box of all("#columns input")) document.getElementById(box.value).hidden = !box.checked;
  document.body.classList.toggle("wraps", one("#wrap").checked);
  for (const part of all(".grouped, .flat")) part.hidden = part.matches(".flat") === one("#grouped").checked;
  reveal(null);
  search();
}

document.addEventListener("click", ({ target }) => {
  const opener = target.closest("[data-opens]");
  const related = target.closest("[data-from], [data-cell]");
  if (opener) openView(opener.dataset.opens);
  else if (related) choose(related);
  if (target.matches("nav button")) show(target);
  if (target.matches("#zoom button")) zoom(target.value);
  if (target.matches("input[type=checkbox]")) applyOptions();
});
for (const section of all("#graph, #memory")) {
  const onWheel = (event) => {
    if (!event.ctrlKey) return;
    event.preventDefault();
    zoom(Math.exp(-event.deltaY / 400));
  };
  section.addEventListener("wheel", onWheel, { passive: false });
}
instances.addEventListener("change", chooseInstance);
one("#finder input").addEventListener("input", search);
one("#finder input").addEventListener("keydown", ({ key, shiftKey }) => {
  if (key === "Enter") stepTo(current + (shiftKey ? -1 : 1));
});
openFirstView();
applyOptions();
