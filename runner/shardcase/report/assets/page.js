"use strict";
// The list of cases, and the open case with its source.

(() => {
  const ROWS_AT_A_TIME = 150;
  const LINES_AROUND = 150;
  // What a problem's column points at: a word, a list, a list of lists, a flat map, or one sign.
  const VALUE = /^(?:[^\s,:[\]{}]+|\[(?:[^[\]]|\[[^[\]]*\])*\]|\{[^{}]*\}|.)/u;

  async function inflate(id) {
    const bytes = Uint8Array.from(atob(data(id)), (character) => character.charCodeAt(0));
    const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
    parsed.set(id, await new Response(stream).json());
  }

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
      link.addEventListener("click", () => link.href === location.href && openFromAddress());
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
    for (const each of byId("filters").children) {
      each.setAttribute("aria-pressed", filters.has(each.dataset.filter));
    }
    byId("count").textContent = `${matching.length} of ${cases.length} cases`;
    links.clear();
    byId("cases").replaceChildren();
    byId("cases").scrollTop = 0;
    addRows();
  }

  function addFilter(name, look, count) {
    if (!count) return;
    const toggle = button(look, [`${name} `, make("b", `${count}`)], () => {
      if (!filters.delete(name)) filters.add(name);
      filter();
    });
    toggle.dataset.filter = name;
    byId("filters").append(toggle);
  }

  // A link may lead to a case that the filters hide, or whose row is not built yet.
  function markRow(each) {
    links.get(opened)?.classList.remove("open");
    opened = each;
    if (!each) return;
    if (!matching.includes(each)) {
      filters.clear();
      byId("search").value = "";
      filter();
    }
    while (!links.has(each)) addRows();
    const [row, list] = [links.get(each), byId("cases")];
    row.classList.add("open");
    const above = row.offsetTop - list.scrollTop;
    if (above < 0 || above + row.offsetHeight > list.clientHeight) {
      list.scrollTop = row.offsetTop - (list.clientHeight - row.offsetHeight) / 2;
    }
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
    const view = focusable(make("div.source"));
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
        parts.push(button("gap", `${hidden} more lines`, () => draw(reach * 4)));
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

  // One case

  // The net stands beside the source, and the rest below it. Both follow the chosen rank.
  function rankViews({ ranks = [], moreRanks }) {
    const [net, rest] = [make("div.drawn"), make("div")];
    function show(rank) {
      net.replaceChildren(netView(rank) || "");
      net.hidden = !net.firstElementChild;
      rest.replaceChildren(make("div", planView(rank)));
    }
    const choice = make("select", ranks.map(({ name }) => make("option", name)));
    choice.addEventListener("change", () => show(ranks[choice.selectedIndex]));
    const leftOut = moreRanks && ` \`shardcase explain --rank N\` shows ${moreRanks} more ranks.`;
    const chooser = make("p.chooser", make("label", "Show ", choice), leftOut && prose(leftOut));
    show(ranks[0] ?? {});
    return { chooser: ranks.length > 1 && chooser, net, rest };
  }

  function showInPane(...children) {
    byId("case").replaceChildren(make("div", children));
    byId("case").scrollTop = 0;
    // The keys that scroll go to the element that has the focus.
    if (document.activeElement !== byId("search")) byId("case").focus({ preventScroll: true });
  }

  async function open(each) {
    markRow(each);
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
    const { chooser, net, rest } = rankViews(sharding);
    const totals = sharding.totals && [
      tableView(sharding.totals),
      details.estimates.map((text) => make("p.estimate", sentence(text))),
    ];
    showInPane(
      make("h2", make(`span.badge.${tone(each.outcome)}`, each.outcome), " ", each.id),
      [details.description, details.reason].map((text) => text && make("p.lead", text)),
      make("p.facts", facts.filter(Boolean).join(" · "), details.tags.map((x) => make("span.tag", x))),
      details.notes.map((note) => make("p.facts", `Note: ${note}`)),
      outcomes[each.outcome] && totals, // a failure comes first
      chooser,
      make("div.columns", make("div.written", problemsAndSource(details, each.id)), net),
      !outcomes[each.outcome] && totals,
      rest,
      details.log && section("MindSpore's log", make("pre", details.log)),
    );
    const focus = document.querySelector(".source .problem") ?? document.querySelector(".own");
    const source = focus?.closest(".source");
    if (focus) source.scrollTop = focus.offsetTop - source.clientHeight / 2;
  }

  // A percent sign that starts no escape stands for itself.
  const decoded = (text) =>
    text.replace(/(?:%[0-9a-f]{2})+/gi, (escapes) => {
      try {
        return decodeURIComponent(escapes);
      } catch {
        return escapes;
      }
    });

  // The address has an id with some, all or none of its signs escaped, and an id may hold a `%`.
  function caseAt(hash) {
    const text = decoded(hash.slice(1));
    const asTyped = ({ id }) => id.includes("%") && new URL(`#${id}`, location).hash === hash;
    return cases.find(({ id }) => id === text) ?? cases.find(asTyped);
  }

  function openFromAddress() {
    const each = location.hash ? caseAt(location.hash) : ordered[0];
    if (each) return open(each);
    markRow(null);
    if (!cases.length) return showInPane(make("p.lead", "This report holds no case."));
    const id = make("code", decoded(location.hash.slice(1)));
    showInPane(
      make("h2", "No such case"),
      make("p.lead", "This report has no case ", id, ". Choose one from the list."),
    );
  }

  function onKey(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const typing = event.target === byId("search");
    const step = typing ? { Enter: 1 }[event.key] : { j: 1, k: -1 }[event.key];
    if (event.key === "/" && !typing) {
      event.preventDefault();
      byId("search").focus();
    } else if (event.key === "Escape" && typing) {
      event.preventDefault(); // or the browser would clear the search
      byId("case").focus();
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
  byId("case").focus({ preventScroll: true });
  openFromAddress();
})();
