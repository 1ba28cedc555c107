// Without scripts every row is shown, one below the other. The address holds the chosen row, and
// only the address, so a reload, Back and a link all agree with the picker.
const picker = document.getElementById("picker");
const select = picker?.querySelector("select");
const cases = document.querySelectorAll("#rows article");

function reveal(part) {
  const fold = part.querySelector("details");
  if (fold) fold.open = true;
  part.scrollIntoView();
  (fold?.querySelector("summary") ?? part).focus({ preventScroll: true });
}

function show(position) {
  select.selectedIndex = position;
  cases.forEach((article, at) => article.classList.toggle("unchosen", at !== position));
}

function choose(position) {
  show((position + cases.length) % cases.length);
  location.hash = `case-${select.selectedIndex + 1}`;
}

function follow() {
  const position = Number(location.hash.match(/^#case-(\d+)$/)?.[1]) - 1;
  const isRow = position in cases;
  if (picker) show(isRow ? position : 0);
  const part = document.getElementById(isRow ? "rows" : location.hash.slice(1));
  if (part && !(isRow && part.querySelector("details").open)) reveal(part);
}

for (const link of document.querySelectorAll('a[href^="#"]')) {
  link.addEventListener("click", (event) => {
    event.preventDefault();
    reveal(document.getElementById(link.getAttribute("href").slice(1)));
  });
}
if (picker) {
  select.addEventListener("change", () => choose(select.selectedIndex));
  document.getElementById("previous").addEventListener("click", () => choose(select.selectedIndex - 1));
  document.getElementById("next").addEventListener("click", () => choose(select.selectedIndex + 1));
  picker.hidden = false;
}
addEventListener("hashchange", follow);
follow();

// Older browsers cannot print a closed fold by a style alone.
let folded = [];
addEventListener("beforeprint", () => {
  folded = document.querySelectorAll("details:not([open])");
  folded.forEach((fold) => (fold.open = true));
});
addEventListener("afterprint", () => folded.forEach((fold) => (fold.open = false)));
