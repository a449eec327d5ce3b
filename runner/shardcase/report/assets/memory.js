"use strict";
// A rank's estimated memory over one step, with its parts stacked on each other.

const memoryView = (() => {
  const [WIDTH, HEIGHT] = [1000, 100]; // the drawing is stretched to its frame

  return ({ title, parts, curve, remark, peak, limit }) => {
    const sum = (amounts) => amounts.reduce((a, b) => a + b, 0);
    const totals = curve.map(sum);
    const highest = Math.max(...totals, 1);
    // A limit far above the peak would flatten the curve.
    const shownLimit = limit && limit.bytes < highest * 4 ? limit : null;
    const top = Math.max(highest, shownLimit?.bytes ?? 0);
    const x = (moment) => (moment / Math.max(curve.length - 1, 1)) * WIDTH;
    const y = (bytes) => HEIGHT * (1 - bytes / top);
    const edge = (count) => curve.map((amounts, n) => `${x(n)},${y(sum(amounts.slice(0, count)))}`);
    const areas = parts.map(([name], n) => {
      const points = [...edge(n + 1), ...edge(n).reverse()].join(" ");
      return svg("polygon", { class: `part${n}`, points }, svg("title", {}, name));
    });
    const peakX = x(totals.indexOf(highest));
    const drawing = svg(
      "svg",
      { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", role: "img", "aria-label": title },
      ...areas,
      svg("path", { class: "peak", d: `M${peakX},${y(highest)}V${HEIGHT}` }),
    );
    function level(look, bytes, text) {
      const line = make(`div.level.${look}`, make("span", text));
      line.style.top = `${y(bytes)}%`;
      return line;
    }
    const levels = [level("highest", highest, peak), shownLimit && level("limit", limit.bytes, limit.text)];
    const legend = parts.map(([name, amount], n) => make("span", make(`i.part${n}`), `${name} ${amount}`));
    return section(
      title,
      make("div.memory", drawing, levels),
      make("p.axis", make("span", "first kernel"), make("span", "last kernel")),
      make("p.legend", make("span.faint", "At the peak:"), legend),
      remark && make("p.facts", sentence(remark)),
    );
  };
})();
