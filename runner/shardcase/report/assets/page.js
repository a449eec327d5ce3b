"use strict";
// Text from a case reaches the page only as text nodes: nothing here parses markup.

(() => {
  const ROWS_AT_A_TIME = 150;
  const LINES_AROUND = 150;
  const COLORS = 8;
  // What a problem's column points at: a word, a list, a list of lists, a flat map, or one sign.
  const VALUE = /^(?:[^\s,:[\]{}]+|\[(?:[^[\]]|\[[^[\]]*\])*\]|\{[^{}]*\}|.)/u;

  const byId = (id) => document.getElementById(id);
  const parsed = new Map();
  function data(id) {
    if (!parsed.has(id)) parsed.set(id, JSON.parse(byId(id).textContent));
    return parsed.get(id);
  }

  async function inflate(id) {
    const bytes = Uint8Array.from(atob(data(id)), (character) => character.charCodeAt(0));
    const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
    parsed.set(id, await new Response(stream).json());
  }

  // `make("td.wide", ...)`; children that are empty, false or null are left out.
  function make(selector, ...children) {
    const [tag, ...classes] = selector.split(".");
    const node = document.createElement(tag);
    if (classes.length) node.className = classes.join(" ");
    for (const child of children.flat(3)) if (child) node.append(child);
    return node;
  }

  const prose = (text) => text.split("`").map((part, n) => (n % 2 ? make("code", part) : part));
  const sentence = (text) => (text.split("`").length % 2 ? prose(text) : text);
  const section = (title, ...children) => make("section", make("h3", title), children);
  const table = (heads, rows) =>
    make(
      "table.plain",
      make("tr", heads.map((head) => make("th", head))),
      rows.map((cells) => make("tr", cells.map((cell) => make("td", cell)))),
    );

  const { outcomes, cases, chunkSize } = data("index");
  const chunkOf = (list, n) => `${list}-${Math.floor(n / chunkSize)}`;
  const item = (list, n) => data(chunkOf(list, n))[n % chunkSize];
  const tone = (outcome) => (outcome === "passed" ? "good" : outcomes[outcome] ? "mild" : "bad");
  cases.forEach((each, number) => {
    each.number = number;
    each.words = `${each.id.toLowerCase()} ${each.outcome} ${each.words}`;
  });

  // The list

  const ordered = [...cases].sort((a, b) => outcomes[a.outcome] - outcomes[b.outcome]);
  const filters = new Set();
  const links = new Map();
  let matching = [];
  let opened = null;
  const more = make("p.more", "Loading…");
  const nearEnd = new IntersectionObserver((seen) => seen.at(-1).isIntersecting && addRows());

  function addRows() {
    more.remove();
    for (const each of matching.slice(links.size, links.size + ROWS_AT_A_TIME)) {
      const link = make(
        `a.row.${tone(each.outcome)}`,
        make("span.outcome", each.outcome, each.warned && make("span.warned", " ⚠")),
        make("span.id", each.id),
        each.note && make("span.note", each.note),
      );
      link.href = `#${encodeURIComponent(each.id)}`;
      link.classList.toggle("open", each === opened);
      links.set(each, link);
      byId("cases").append(link);
    }
    if (links.size < matching.length) byId("cases").append(more);
  }

  function filter() {
    const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
    const chosen = (each) => filters.has(each.outcome) || (each.warned && filters.has("warnings"));
    matching = ordered.filter(
      (each) => (!filters.size || chosen(each)) && words.every((word) => each.words.includes(word)),
    );
    byId("count").textContent = `${matching.length} of ${cases.length} cases`;
    links.clear();
    byId("cases").replaceChildren();
    byId("cases").scrollTop = 0;
    addRows();
  }

  function addFilter(name, look, count) {
    if (!count) return;
    const button = make(`button.${look}`, `${name} `, make("b", `${count}`));
    button.dataset.filter = name;
    button.setAttribute("aria-pressed", false);
    button.addEventListener("click", () => {
      if (!filters.delete(name)) filters.add(name);
      button.setAttribute("aria-pressed", filters.has(name));
      filter();
    });
    byId("filters").append(button);
  }

  // The YAML, with each problem under its line

  function problemBox({ level, message, fix, details, place }, withPlace) {
    const label = { warning: "warning: ", expected: "refused, as expected: " }[level];
    return make(
      `div.problem.${level}`,
      withPlace && place && make("p.place", `${place.file}:${place.line}:${place.column}`),
      make("p", label && make("b", label), sentence(message)),
      fix && make("p.fix", sentence(fix)),
      details && make("p.details", details),
    );
  }

  function sourceLine(number, text, problems) {
    const characters = [...text]; // columns count code points
    const parts = [];
    let done = 0;
    for (const start of problems.map((each) => each.place.column - 1).sort((a, b) => a - b)) {
      if (start < done) continue;
      const word = characters.slice(start).join("").match(VALUE)?.[0] ?? " ";
      parts.push(characters.slice(done, start).join(""), make("mark", word));
      done = start + [...word].length;
    }
    parts.push(characters.slice(done).join(""));
    const comment = /^\s*#/.test(text) ? ".comment" : "";
    const content = make("span.text", parts);
    content.style.setProperty("--hang", `${Math.min(text.search(/\S|$/) + 4, 24)}ch`);
    return [
      make(
        problems.length ? `div.line.${problems[0].level}` : `div.line${comment}`,
        make("span.number", `${number}`),
        content,
      ),
      problems.map((each) => problemBox(each, false)),
    ];
  }

  // The line where the file's `cases` names the case with this id, or 0 if there is none.
  function lineOfName(lines, id) {
    const name = id.match(/::([^[]+)/)?.[1];
    const start = lines.findIndex((text) => text.startsWith("cases:"));
    if (!name || start < 0) return 0;
    return lines.findIndex((text, n) => n > start && text.trimStart().startsWith(`${name}:`)) + 1;
  }

  // A long file first shows only the lines around the first problem, or around the case's name.
  function sourceView(lines, problems, own) {
    const view = make("div.source");
    const byLine = new Map();
    for (const each of problems) {
      byLine.set(each.place.line, [...(byLine.get(each.place.line) ?? []), each]);
    }
    const middle = Math.max(problems[0]?.place.line ?? own, LINES_AROUND);
    function draw(reach) {
      const parts = [];
      let hidden = 0;
      const closeGap = () => {
        if (!hidden) return;
        const button = make("button.gap", `${hidden} more lines`);
        button.addEventListener("click", () => draw(reach * 4));
        parts.push(button);
        hidden = 0;
      };
      lines.forEach((text, index) => {
        if (Math.abs(index + 1 - middle) > reach && !byLine.has(index + 1)) return hidden++;
        closeGap();
        parts.push(sourceLine(index + 1, text, byLine.get(index + 1) ?? []));
        if (index + 1 === own) parts.at(-1)[0].classList.add("own");
      });
      closeGap();
      view.replaceChildren(make("div", parts));
    }
    draw(LINES_AROUND);
    return view;
  }

  function problemsAndSource(details, id) {
    const sources = data("sources");
    const lines = Object.hasOwn(sources, details.file) ? sources[details.file] : [];
    const inFile = ({ place }) =>
      place?.file === details.file && place.line >= 1 && place.line <= lines.length;
    const others = details.problems
      .filter((each) => !inFile(each))
      .map((each) => [
        problemBox(each, true),
        each.place?.text && make("div.source", sourceLine(each.place.line, each.place.text, [each])[0]),
      ]);
    const own = lineOfName(lines, id);
    const yaml = lines.length && sourceView(lines, details.problems.filter(inFile), own);
    return [others, yaml && section(details.file, yaml)];
  }

  // Layers and their grids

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

  function operandView({ name, output, shape, dtype, slice, grid }) {
    const sliced = slice && (slice !== shape || shape.includes("?"));
    return make(
      "figure",
      make(
        "figcaption",
        make("b", output ? `output ${name}` : name),
        ` ${shape} `,
        make("span.faint", dtype),
        sliced ? ` → slice ${slice}` : slice && " whole",
      ),
      grid !== null && gridView(data("grids")[grid]),
    );
  }

  const collectiveView = ({ op, direction, ranks, amount, times, cause }) =>
    make(
      "div.collective",
      make(`span.pill.${direction}`, `${direction === "forward" ? "↓" : "↑"} ${op}`),
      make(
        "div",
        make("p", `${direction}, ${ranks}, ${amount}`, times > 1 && `, ${times} times`),
        make("p.faint", sentence(cause)),
      ),
    );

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
      ),
      layer.repeated && make("p.repeated", make("span.repeaters", "repeated work"), ` ${layer.repeated}`),
      make("div.operands", layer.operands.map(operandView)),
      layer.collectives.map(collectiveView),
    );
    card.dataset.node = path.replace(/\.(\d+|\{[-\d,.]+\})(?=\.|$)/g, ".*");
    return card;
  }

  function showLayer(id) {
    const cards = [...document.querySelectorAll("article.layer")];
    cards.find((card) => card.dataset.node === id)?.scrollIntoView({ behavior: "smooth" });
  }

  function netView({ graph, nodeCount }) {
    const drawing = graph && drawGraph(graph, showLayer);
    if (!drawing) return nodeCount > 1 && section("Net", `${nodeCount} nodes: too large to draw.`);
    const legend = graph.edges.some((edge) => edge.labels.length) && [
      make("span.pill.forward", "↓ forward"),
      make("span.pill.backward", "↑ backward"),
    ];
    return section(["Net", legend], make("div.canvas", drawing));
  }

  function planViews({ totals = [], layers = [], elsewhere = [], parameters = [], moreLayers }) {
    const headings = totals[0]?.map(([heading]) => heading);
    const totalRows = totals.map((cells) => cells.map(([, text]) => text));
    const parameterRows = parameters.map(([path, p]) => [make("code", path), p.shape, p.slice, p.ranks]);
    return [
      totals.length && section("Totals for each rank, in one step", table(headings, totalRows)),
      layers.length &&
        section(
          "Layers, and the ranks that hold each block",
          layers.map(layerView),
          moreLayers && make("p.faint", prose(`\`shardcase explain\` shows ${moreLayers} more layers.`)),
        ),
      elsewhere.length && section("Outside the layers", elsewhere.map(collectiveView)),
      parameters.length && section("Parameters", table(["Name", "Shape", "A rank holds", ""], parameterRows)),
    ];
  }

  // One case

  async function open(each) {
    links.get(opened)?.classList.remove("open");
    opened = each;
    links.get(each)?.classList.add("open");
    links.get(each)?.scrollIntoView({ block: "nearest" });
    const details = item("details", each.number);
    const chunk = chunkOf("shardings", details.sharding);
    if (typeof data(chunk) === "string") await inflate(chunk);
    if (opened !== each) return; // another case was opened meanwhile
    const sharding = item("shardings", details.sharding);
    const facts = [
      sharding.setting,
      details.verified && "numerics verified against one device",
      details.seconds && `${details.seconds} s`,
      details.cached && "cached",
    ];
    byId("case").replaceChildren(
      make(
        "div",
        make("h2", make(`span.badge.${tone(each.outcome)}`, each.outcome), " ", each.id),
        [details.description, details.reason].map((text) => text && make("p.lead", text)),
        make("p.facts", facts.filter(Boolean).join(" · "), details.tags.map((x) => make("span.tag", x))),
        details.notes.map((note) => make("p.facts", `Note: ${note}`)),
        make("div.columns", make("div.written", problemsAndSource(details, each.id)), netView(sharding)),
        planViews(sharding),
        details.log && section("MindSpore's log", make("pre", details.log)),
      ),
    );
    byId("case").scrollTop = 0;
    const focus = document.querySelector(".source .problem") ?? document.querySelector(".own");
    const source = focus?.closest(".source");
    if (focus) source.scrollTop = focus.offsetTop - source.clientHeight / 2;
  }

  function openFromAddress() {
    const wanted = location.hash.slice(1);
    const named = wanted && cases.find((x) => encodeURIComponent(x.id) === wanted || x.id === wanted);
    if (named || ordered.length) open(named || ordered[0]);
    else byId("case").append(make("p.lead", "This report holds no case."));
  }

  function onKey(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const typing = event.target === byId("search");
    const step = typing ? { Enter: 1 }[event.key] : { j: 1, k: -1 }[event.key];
    if (event.key === "/" && !typing) {
      event.preventDefault();
      byId("search").focus();
    } else if (step) {
      const next = matching.indexOf(opened) + step;
      if (next >= links.size) addRows();
      links.get(matching[next])?.click();
    }
  }

  for (const outcome of Object.keys(outcomes)) {
    addFilter(outcome, tone(outcome), cases.filter((each) => each.outcome === outcome).length);
  }
  addFilter("warnings", "mild", cases.filter((each) => each.warned).length);
  byId("app").hidden = false;
  byId("search").addEventListener("input", filter);
  addEventListener("hashchange", openFromAddress);
  addEventListener("keydown", onKey);
  nearEnd.observe(more);
  filter();
  openFromAddress();
})();
