"use strict";
// Draws a net from top to bottom. Nodes stand in the even rows. An edge has a waypoint in each
// row that it crosses, and one of them carries its labels, so labels never cover anything.

const drawGraph = (() => {
  const CHARACTER = 7.3; // the width of a character in the 12px monospace font
  const LINE = 16;
  const LABEL = 20;
  const GAP = 16;
  const LONGEST = 44;
  const MOST_WAYPOINTS = 20000;

  const clip = (text) => (text.length > LONGEST ? `${text.slice(0, LONGEST - 1)}…` : text);
  // Long paths differ at their ends.
  const clipPath = (text) => (text.length > LONGEST ? `…${text.slice(1 - LONGEST)}` : text);
  const textWidth = (text) => CHARACTER * [...text].reduce((n, c) => n + (c > "\u2e7f" ? 2 : 1), 0);
  const labelText = ({ op, bytes, direction, times }) =>
    [direction === "forward" ? "↓" : "↑", op, bytes, times > 1 && `×${times}`].filter(Boolean).join(" ");

  // Makes a part of the drawing work like a button, also for the keyboard.
  function pickable(group, onPick) {
    group.setAttribute("tabindex", 0);
    group.setAttribute("role", "button");
    group.addEventListener("click", onPick);
    group.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" && event.key !== " ") return;
      event.preventDefault();
      onPick();
    });
    return group;
  }

  function nodeLines(node) {
    const name = node.copies > 1 ? `${node.name} ×${node.copies}` : node.name;
    if (node.kind === "output" || node.kind === "stage") return [node.id.slice(1, -1)];
    if (node.kind !== "layer") return [`${clipPath(name)} ${clip(node.detail)}`.trim()];
    return [clipPath(name), clip(node.detail), clip(node.strategy)].filter(Boolean);
  }

  function box(width, height, more) {
    return { width, height, above: [], below: [], x: 0, ...more };
  }

  // Parts that no edge joins stand below each other, the largest first.
  function stackParts(boxes, links) {
    for (const each of boxes) each.part = [each];
    for (const { top, bottom } of links) {
      if (top.part === bottom.part) continue;
      const joined = [...top.part, ...bottom.part];
      for (const each of joined) each.part = joined;
    }
    const parts = [...new Set(boxes.map((each) => each.part))].sort((a, b) => b.length - a.length);
    let free = 0;
    for (const part of parts) {
      for (const each of part) each.row += free;
      free = Math.max(...part.map((each) => each.row)) + 2;
    }
  }

  // Nodes come in an order of evaluation, so an edge to an earlier one leads to the next copy.
  function assignRows(nodes, edges) {
    const boxes = new Map();
    nodes.forEach((node, order) => {
      const lines = nodeLines(node);
      const width = Math.max(...lines.map(textWidth)) + 22;
      boxes.set(node.id, box(width, lines.length * LINE + 10, { node, lines, order, row: 0 }));
    });
    const links = edges.map((edge) => {
      const [start, end] = [boxes.get(edge.start), boxes.get(edge.end)];
      const back = start.order >= end.order;
      return { edge, back, top: back ? end : start, bottom: back ? start : end };
    });
    const downward = links.filter((link) => link.top !== link.bottom);
    downward.sort((a, b) => a.bottom.order - b.bottom.order);
    for (const { top, bottom } of downward) bottom.row = Math.max(bottom.row, top.row + 2);
    // Tensors, and layers that only prepare them, stand right above their first user.
    for (const each of boxes.values()) {
      const starts = downward.filter((link) => link.bottom === each).map((link) => link.top);
      each.prepares = starts.every((start) => start.prepares && start.node.kind !== "input");
    }
    for (const each of [...boxes.values()].reverse()) {
      const users = downward.filter((link) => link.top === each).map((link) => link.bottom.row);
      if (each.prepares && users.length) each.row = Math.min(...users) - 2;
    }
    stackParts([...boxes.values()], links);
    return { boxes: [...boxes.values()], links };
  }

  function addWaypoints(link) {
    const { edge, top, bottom } = link;
    const texts = edge.labels.map(labelText);
    const lastRow = Math.max(bottom.row - 1, top.row + 1);
    link.waypoints = [];
    for (let row = top.row + 1; row <= lastRow; row++) {
      const labelled = texts.length && row === lastRow;
      const width = labelled ? Math.max(...texts.map(textWidth)) + 14 : 2;
      const labels = labelled ? edge.labels : [];
      link.waypoints.push(box(width, labels.length * LABEL, { row, labels, back: link.back }));
    }
    const path = [top, ...link.waypoints, ...(top === bottom ? [] : [bottom])];
    path.slice(1).forEach((each, index) => {
      each.above.push(path[index]);
      path[index].below.push(each);
    });
    return link.waypoints;
  }

  // Puts each box as near to its wanted place as its neighbours in the row allow.
  function pack(row) {
    const groups = [];
    for (const each of row) {
      let group = { boxes: [each], width: each.width, left: each.wanted - each.width / 2 };
      while (groups.length && groups.at(-1).left + groups.at(-1).width + GAP > group.left) {
        const before = groups.pop();
        const [m, n] = [before.boxes.length, group.boxes.length];
        group = {
          boxes: [...before.boxes, ...group.boxes],
          width: before.width + GAP + group.width,
          left: (before.left * m + (group.left - before.width - GAP) * n) / (m + n),
        };
      }
      groups.push(group);
    }
    for (let { boxes, left } of groups) {
      for (const each of boxes) {
        each.x = left + each.width / 2;
        left += each.width + GAP;
      }
    }
  }

  function arrange(rows) {
    const sweep = (ordered, neighboursOf) => {
      for (const row of ordered) {
        for (const each of row) {
          const all = neighboursOf(each);
          const main = all.filter((other) => !other.back);
          const near = main.length ? main : all;
          each.wanted = near.length ? near.reduce((x, b) => x + b.x, 0) / near.length : each.x;
        }
        pack(row.sort((a, b) => Boolean(a.back) - Boolean(b.back) || a.wanted - b.wanted));
      }
    };
    for (let round = 0; round < 4; round++) {
      sweep(rows, (each) => each.above);
      sweep([...rows].reverse(), (each) => each.below);
    }
    for (let round = 0; round < 4; round++) sweep(rows, (each) => [...each.above, ...each.below]);
    let y = 6;
    for (const row of rows) {
      const height = Math.max(0, ...row.map((each) => each.height));
      for (const each of row) Object.assign(each, { y: y + height / 2, rowHeight: height });
      y += height + 17;
    }
    return y;
  }

  // Edges meet a node side by side, in the order in which they come.
  function port(node, neighbours, neighbour) {
    const place = [...neighbours].sort((a, b) => a.x - b.x).indexOf(neighbour) + 1;
    return node.x + node.width * (place / (neighbours.length + 1) - 0.5);
  }

  function drawEdge({ top, bottom, back, waypoints }) {
    const [first, last] = [waypoints[0], waypoints.at(-1)];
    const points = [[port(top, top.below, first), top.y + top.height / 2]];
    points.push([points[0][0], top.y + top.rowHeight / 2]);
    for (const { x, y, rowHeight } of waypoints) {
      points.push([x, y - rowHeight / 2], [x, y + rowHeight / 2]);
    }
    if (top !== bottom) {
      const x = port(bottom, bottom.above, last);
      points.push([x, bottom.y - bottom.rowHeight / 2 - 4], [x, bottom.y - bottom.height / 2]);
    }
    if (back) points.reverse();
    const curves = points.slice(1).map(([x, y], index) => {
      const [x0, y0] = points[index];
      return x === x0 ? `V${y}` : `C${x0},${(y0 + y) / 2} ${x},${(y0 + y) / 2} ${x},${y}`;
    });
    const attributes = { class: back ? "edge back" : "edge", "marker-end": "url(#arrow)" };
    const title = back ? [svg("title", {}, "to the next copy")] : [];
    return svg("path", { d: `M${points[0]}${curves.join("")}`, ...attributes }, ...title);
  }

  function drawLabels({ x, y, width, height, labels }, onPick) {
    return labels.map((label, index) => {
      const top = y - height / 2 + index * LABEL;
      const group = svg(
        "g",
        { class: `label ${label.direction}` },
        svg("title", {}, `${label.direction} ${label.op} for ${label.members.map(([owner]) => owner).join(", ")}`),
        svg("rect", { x: x - width / 2, y: top + 1, width, height: LABEL - 2, rx: 9 }),
        svg("text", { x, y: top + 14 }, labelText(label)),
      );
      return pickable(group, () => onPick(label));
    });
  }

  function drawNode({ node, lines, x, y, width, height }, onPick) {
    const top = y - height / 2;
    const group = svg(
      "g",
      { class: `node ${node.kind}` },
      svg("title", {}, `${node.kind} ${node.name} ${node.detail} ${node.strategy}`.trim()),
      svg("rect", { x: x - width / 2, y: top, width, height, rx: node.kind === "layer" ? 6 : 13 }),
      ...lines.map((line, n) => svg("text", { x, y: top + 17 + n * LINE }, line)),
    );
    return node.kind === "layer" ? pickable(group, () => onPick(node)) : group;
  }

  return ({ nodes, edges }, onLayer, onCollective) => {
    const { boxes, links } = assignRows(nodes, edges);
    if (links.reduce((n, x) => n + x.bottom.row - x.top.row, 0) > MOST_WAYPOINTS) return null;
    const waypoints = links.flatMap(addWaypoints);
    const rows = [];
    for (const each of [...boxes, ...waypoints]) (rows[each.row] ??= []).push(each);
    const height = arrange(rows.filter(Boolean)) - 10;
    const all = rows.flat();
    const left = all.reduce((x, each) => Math.min(x, each.x - each.width / 2), Infinity) - 6;
    const width = all.reduce((x, each) => Math.max(x, each.x + each.width / 2), left) + 6 - left;
    const head = svg("path", { d: "M0,0L8,4L0,8z" });
    const marker = { id: "arrow", viewBox: "0 0 8 8", refX: 8, refY: 4, orient: "auto" };
    return svg(
      "svg",
      { class: "graph", role: "group", width, height, viewBox: `${left} 0 ${width} ${height}` },
      svg("marker", { ...marker, markerWidth: 5, markerHeight: 5 }, head),
      ...links.map(drawEdge),
      // Row by row, which is the order of the Tab key.
      ...all.flatMap((each) => (each.node ? drawNode(each, onLayer) : drawLabels(each, onCollective))),
    );
  };
})();
