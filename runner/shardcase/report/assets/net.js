"use strict";
// The graph of a net in its frame: zooming, and the facts of a collective that was picked.

const collectiveView = ({ op, direction, ranks, amount, times, cause, line }, owner) =>
  make(
    "div.collective",
    make(`span.pill.${direction}`, `${direction === "forward" ? "↓" : "↑"} ${op}`),
    make(
      "div",
      owner && make("p", make("code.name", owner)),
      make("p", `${direction}, ${ranks}, ${amount}`, times > 1 && `, ${times} times`),
      make("p.faint", line && [make("code", line), ": "], sentence(cause)),
    ),
  );

const netView = (() => {
  const STEP = 1.25;
  const LARGEST = 3;
  const PADDING = 16;
  const SMALLEST_AT_FIRST = 0.7; // smaller text is hard to read

  function showLayer({ name, path }) {
    const cards = [...document.querySelectorAll("article.layer")];
    const card =
      cards.find((each) => each.querySelector(".name").textContent === name) ??
      cards.find((each) => each.dataset.node === path) ??
      cards.find((each) => each.dataset.node.startsWith(`${path}.`));
    card?.focus({ preventScroll: true });
    card?.scrollIntoView();
  }

  function zoomControls(canvas, drawing) {
    const { width, height } = drawing.viewBox.baseVal;
    let scale = 1;
    // The frame keeps its width, so that zooming does not move the page around it.
    canvas.style.containIntrinsicInlineSize = `${width}px`;
    function zoom(wanted) {
      const middleX = (canvas.scrollLeft + canvas.clientWidth / 2) / canvas.scrollWidth;
      const middleY = (canvas.scrollTop + canvas.clientHeight / 2) / canvas.scrollHeight;
      scale = Math.min(wanted, LARGEST);
      drawing.setAttribute("width", width * scale);
      drawing.setAttribute("height", height * scale);
      canvas.scrollLeft = middleX * canvas.scrollWidth - canvas.clientWidth / 2;
      canvas.scrollTop = middleY * canvas.scrollHeight - canvas.clientHeight / 2;
    }
    const fitWidth = () => Math.min((canvas.clientWidth - PADDING) / width, 1);
    const fitHeight = () => (parseFloat(getComputedStyle(canvas).maxHeight) - 2 * PADDING) / height;
    const fit = () => Math.min(fitWidth(), fitHeight());
    // The frame has a size only once it is on the page.
    const placed = new ResizeObserver(() => {
      placed.disconnect();
      requestAnimationFrame(() => {
        if (scale !== 1) return;
        const top = canvas.scrollTop;
        zoom(Math.max(fitWidth(), SMALLEST_AT_FIRST));
        canvas.scrollTop = top;
        const first = drawing.querySelector(".node").getBoundingClientRect();
        canvas.scrollLeft += first.left - canvas.getBoundingClientRect().left - canvas.clientWidth / 3;
      });
    });
    placed.observe(canvas);
    const named = (node, name) => Object.assign(node, { title: name, ariaLabel: name });
    return make(
      "span.zoom",
      named(button("smaller", "−", () => zoom(Math.max(scale / STEP, fit() / STEP))), "Zoom out"),
      named(button("larger", "+", () => zoom(scale * STEP)), "Zoom in"),
      button("fit", "Fit", () => zoom(fit())),
      button("actual", "100%", () => zoom(1)),
    );
  }

  return ({ graph, nodeCount }) => {
    const picked = make("div.picked");
    picked.role = "status";
    const close = () => picked.replaceChildren();
    function showCollective({ members }) {
      const facts = members.map(([owner, each]) => collectiveView(each, owner));
      picked.replaceChildren(button("close", "Close", close), ...facts);
    }
    const drawing = graph && drawGraph(graph, showLayer, showCollective);
    if (!drawing) return nodeCount > 1 && section("Net", `${nodeCount} nodes: too large to draw.`);
    const legend = graph.edges.some((edge) => edge.labels.length) && [
      make("span.pill.forward", "↓ forward"),
      make("span.pill.backward", "↑ backward"),
    ];
    const canvas = focusable(make("div.canvas", drawing));
    canvas.addEventListener("keydown", (event) => event.key === "Escape" && close());
    const remarks = [
      graph.left_out && `Layers left out, since they have no parameter or collective: ${graph.left_out}.`,
      graph.without_edge && `Collectives that have no edge here, and are listed below: ${graph.without_edge}.`,
    ];
    return make(
      "section.net",
      make("h3", "Net", legend, zoomControls(canvas, drawing)),
      canvas,
      remarks.map((text) => text && make("p.facts", text)),
      picked,
    );
  };
})();
