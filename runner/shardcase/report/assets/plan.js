"use strict";
// What the compiler made of a case: the tables of the summary, and the layers with their grids.

const tableView = ({ title, heads, align, rows, remark }) => {
  const cell = (tag) => (text, n) => make(align[n] === ">" ? `${tag}.amount` : tag, text);
  const row = ({ cells, note }) =>
    make("tr", cells.map(cell("td")), note && make("td.remark", sentence(note)));
  const table = make("table.plain", make("tr", heads.map(cell("th"))), rows.map(row));
  return section(title, make("div.scrolls", table), remark && make("p.facts", sentence(remark)));
};

const planView = (() => {
  const COLORS = 8;

  function gridView({ corner, rows, columns, blocks }) {
    const head = (label) => make("th", (label ?? "…") || "ranks");
    // A block's color follows its first rank, so that a rank has the same color in every grid.
    const color = ({ ranks }) => (parseInt(ranks) + Math.floor(parseInt(ranks) / COLORS)) % COLORS;
    const cell = (block) =>
      block
        ? make(
            `td.color${corner ? color(block) : ""}`,
            block.ranks,
            block.repeaters && make("span.repeaters", block.repeaters),
          )
        : make("td.skipped", "…");
    return make(
      "table.grid",
      corner && make("tr", head(corner), columns.map(head)),
      rows.map((label, row) =>
        make(
          "tr",
          head(label),
          blocks[row].map(cell),
        ),
      ),
    );
  }

  function operandView({ name, output, shape, dtype, slice, grid, stored }) {
    const sliced = slice && (slice !== shape || shape.includes("?"));
    const gathered = stored && "gathered ";
    return make(
      "figure",
      make(
        "figcaption",
        make("b", output ? `output ${name}` : name),
        ` ${shape} `,
        make("span.faint", dtype),
        sliced ? ` → ${gathered}slice ${slice}` : slice && ` ${gathered}whole`,
      ),
      grid !== null && gridView(data("grids")[grid]),
      stored && make("p.stored", `Each rank stores only ${stored}; the parallel optimizer gathers the rest.`),
    );
  }

  function layerView([path, layer]) {
    const fact = (label, value, look = "") =>
      value && make(`span${look}`, make("span.faint", `${label} `), make("code", value));
    const card = make(
      "article.layer",
      make(
        "h4",
        make("code.name", path),
        make("span", layer.op),
        layer.stage && make("span.tag", layer.stage),
        fact("written", layer.written || (layer.applied && "none")),
        fact("applied", layer.applied, layer.overridden ? ".overridden" : ""),
        fact("at", layer.line),
      ),
      layer.repeated && make("p.repeated", make("span.repeaters", "repeated work"), ` ${layer.repeated}`),
      make("div.operands", layer.operands.map(operandView)),
      layer.collectives.map((each) => collectiveView(each)),
    );
    card.dataset.node = path.replace(/\.(\d+|\{[-\d,.]+\})(?=\.|$)/g, ".*");
    card.tabIndex = -1;
    return card;
  }

  function parametersView(parameters) {
    const gathers = parameters.some(([, each]) => each.gathered);
    const cells = ([path, { shape, slice, gathered }]) =>
      [make("code", path), shape, slice, gathered].slice(0, gathers ? 4 : 3);
    return tableView({
      title: "Parameters",
      heads: ["Name", "Shape", "The rank stores", ...(gathers ? ["Before use, it gathers"] : [])],
      align: "",
      rows: parameters.map((each) => ({ cells: cells(each) })),
    });
  }

  const more = (count, what) =>
    count && make("p.facts", prose(`\`shardcase explain --detail\` shows ${count} more ${what}.`));

  return ({ memory, tables = [], layers = [], elsewhere = [], parameters = [], hidden = {} }) => [
    memory && memoryView(memory),
    make("div.tables", tables.map(tableView)),
    layers.length &&
      section(
        "Layers, and the ranks that hold each block",
        layers.map(layerView),
        more(hidden.layers, "layers"),
      ),
    elsewhere.length &&
      section(
        layers.length ? "Collectives without a layer" : "Collectives",
        elsewhere.map((each) => collectiveView(each)),
        more(hidden.elsewhere, "collectives"),
      ),
    parameters.length && [parametersView(parameters), more(hidden.parameters, "parameters")],
  ];
})();
