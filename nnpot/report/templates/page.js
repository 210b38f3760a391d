// Pointing at anything that names atoms lights them up, and tells the 3D view.
"use strict";
{
  const NAMING = "[data-atoms], [data-residue]";
  const all = (selector) => document.querySelectorAll(selector);
  let current = null;

  const point = (target) => {
    // A row that was clicked or tabbed to stays lit while the pointer is on no other.
    const row = target?.closest(NAMING) ?? document.activeElement?.closest(NAMING) ?? null;
    const key = (row ?? target)?.closest("section.ranking")?.dataset.ranking;
    if (key && key !== "residues") {
      for (const figure of all(".ranked")) figure.hidden = figure.dataset.ranking !== key;
    }
    if (row === current) return;
    current = row;
    const { atoms: listed = "", residue = null } = row?.dataset ?? {};
    const atoms = new Set(listed.split(" ").filter(Boolean));
    for (const mark of all(".mark")) {
      mark.classList.toggle("lit", mark.dataset.marks.split(" ").some((atom) => atoms.has(atom)));
    }
    for (const line of all("[data-line]")) {
      line.classList.toggle("lit", listed !== "" && line.dataset.line === listed);
    }
    document.dispatchEvent(new CustomEvent("pointed", { detail: { atoms, residue } }));
  };

  for (const type of ["pointerover", "focusin"]) {
    document.addEventListener(type, (event) => point(event.target));
  }
  document.documentElement.addEventListener("pointerleave", () => point(null));
  for (const button of all(".more")) {
    button.addEventListener("click", () => {
      for (const row of button.parentElement.querySelectorAll("tr")) row.hidden = false;
      button.remove();
    });
  }
}
