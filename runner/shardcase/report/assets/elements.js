"use strict";
// Text from a case reaches the page only as text nodes: no script here parses markup.

const byId = (id) => document.getElementById(id);

const parsed = new Map();
function data(id) {
  if (!parsed.has(id)) parsed.set(id, JSON.parse(byId(id).textContent));
  return parsed.get(id);
}

// `make("td.wide", ...)`; children that are empty, false or null are left out.
function make(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  if (classes.length) node.className = classes.join(" ");
  for (const child of children.flat(3)) if (child) node.append(child);
  return node;
}

function svg(tag, attributes, ...children) {
  const node = document.createElementNS(byId("logo").namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

function button(selector, text, onClick) {
  const node = make(`button.${selector}`, text);
  node.addEventListener("click", onClick);
  return node;
}

// Lets the keyboard reach an element that scrolls.
const focusable = (node) => Object.assign(node, { tabIndex: 0 });

const prose = (text) => text.split("`").map((part, n) => (n % 2 ? make("code", part) : part));
const sentence = (text) => (text.split("`").length % 2 ? prose(text) : text);
const section = (title, ...children) => make("section", make("h3", title), children);
