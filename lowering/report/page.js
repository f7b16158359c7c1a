const all = (selector, root = document) => [...root.querySelectorAll(selector)];

function reveal(skipped) {
  for (const box of all(".scrolls, #graph")) {
    const lit = box.querySelector(".lit");
    if (!lit || box.contains(skipped)) continue;
    // A call of a kernel says less than the kernel's definition.
    const first = all(".lit", box).find((line) => line.nextElementSibling?.matches(".lit")) ?? lit;
    const above = first.getBoundingClientRect().top - box.getBoundingClientRect().top;
    box.scrollTop += above - box.clientHeight / 4;
  }
}

function choose(element) {
  // The first origin is the element's own line, and the rest are callers or fused lines.
  const [origin] = element.dataset.from.split(" ");
  const wasChosen = element.matches(".chosen");
  for (const lit of all(".lit")) lit.classList.remove("lit", "chosen");
  if (wasChosen) return;
  for (const related of all(`[data-from~="${origin}"]`)) related.classList.add("lit");
  element.classList.add("chosen");
  reveal(element);
}

function show(tab) {
  for (const button of all("nav button")) {
    button.setAttribute("aria-pressed", button === tab);
    document.getElementById(button.value).hidden = button !== tab;
  }
  document.querySelector("form").hidden = tab.value !== "stages";
  reveal(null);
}

document.addEventListener("click", ({ target }) => {
  const related = target.closest("[data-from]");
  if (related) choose(related);
  if (target.matches("nav button")) show(target);
  if (target.matches("form input")) {
    document.getElementById(target.value).hidden = !target.checked;
    reveal(null);
  }
});
