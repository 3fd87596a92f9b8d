// Lists what is cut off or wrongly coloured in a report.html that a browser has laid out.
// ci/check_report.py runs it.
function problemsOf(view) {
  const page = view.document, problems = new Set(), width = page.documentElement.clientWidth;
  const all = (selector) => [...page.querySelectorAll(selector)];
  const report = (what, element) => problems.add(`${what}: <${element.localName}> ${element.textContent.slice(0, 60)}`);
  all("details").forEach((details) => (details.open = true));

  const [verdict, changes] = page.body.children;
  if (verdict.localName !== "h1" || changes.id !== "what-changed") report("wrong start", changes);
  for (const element of all("body *")) {
    const box = element.getBoundingClientRect();
    const scrolls = element instanceof view.HTMLElement && element.clientWidth > 0 && element.scrollWidth > element.clientWidth + 8;
    if (box.width > 0 && (box.left < 0 || box.right > width) || scrolls) report("cut off", element);
  }
  for (const chart of all("svg")) {
    const labels = [...chart.querySelectorAll("text")].map((label) => [label, label.getBoundingClientRect()]);
    for (const [label, a] of labels) {
      const overlaps = ([other, b]) => other !== label && a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
      if (a.height < 11 || labels.some(overlaps)) report("unreadable label", label);
    }
  }

  // What a colour says to a reader, whatever class gave it.
  const meaning = (element) => {
    const [r, g, b] = view.getComputedStyle(element).color.match(/\d+/g).map(Number);
    if (Math.max(r, g, b) - Math.min(r, g, b) < 40) return "none";
    const hue = (Math.atan2(Math.sqrt(3) * (g - b), 2 * r - g - b) * 180 / Math.PI + 360) % 360;
    return hue < 20 || hue > 330 ? "red" : hue < 70 ? "amber" : hue < 170 ? "green" : "none";
  };
  const words = {
    none: /^(skip|caught: )|\(known failure\)$/,
    green: /^(PASS($|:)|pass($|[,:]))/,
    red: /^(FAIL($|[ :])|WORSE:|fail($|:))/,
    amber: /^(NO VERDICT|no-verdict($|:))/,
  };
  const seen = new Set();
  const keys = all(".legend span span").map((key) => [key, key.nextSibling.textContent.trim()]);
  const texts = all("h1, .banner, td:not(.plain), summary span, circle").map((element) => [element, element.textContent]);
  for (const [element, text] of [...keys, ...texts]) {
    const wanted = Object.keys(words).find((colour) => words[colour].test(text));
    if (wanted && meaning(element) !== wanted) report(`wrong colour for ${wanted}`, element);
    seen.add(`${wanted} ${element.localName}`);
  }
  all("svg [class^=c], .legend [class^=c]").filter((mark) => meaning(mark) !== "none").forEach((mark) => report("wrong colour for a series", mark));
  for (const legend of all(".legend")) {
    const colours = [...legend.querySelectorAll("span span")].map((key) => view.getComputedStyle(key).color);
    if (new Set(colours).size < colours.length) report("one colour for two series", legend);
  }
  for (const colour of Object.keys(words)) {
    for (const kind of ["td", "circle", "span"]) {
      if (!seen.has(`${colour} ${kind}`)) problems.add(`nothing to check: no <${kind}> for ${colour}`);
    }
  }
  all('a[href^="#"]').filter((link) => !page.getElementById(decodeURIComponent(link.hash.slice(1)))).forEach((link) => report("dead link", link));
  return [...problems];
}
