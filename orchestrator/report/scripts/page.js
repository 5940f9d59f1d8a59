// What every part of the page uses. Text only ever enters the page as text nodes.

const byId = (id) => document.getElementById(id);
const DATA = JSON.parse(byId("data").textContent);
const DARK = matchMedia("(prefers-color-scheme: dark)");
const whole = (number) => String(number).replace(/^-?\d+/, (digits) => digits.replace(/\B(?=(\d{3})+$)/g, ","));

function html(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else element.setAttribute(name, value);
  }
  element.append(...children.flat());
  return element;
}

function showTip(text, event) {
  const tip = byId("tip");
  tip.hidden = !text;
  if (!text) return;
  tip.textContent = text;
  tip.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20))}px`;
  tip.style.top = `${Math.max(0, event.clientY - tip.offsetHeight - 12)}px`;
}

// In MLflow's frame the page has no address of its own for a fragment to follow. Elsewhere the fragment holds the view.
for (const link of document.querySelectorAll("a[href^='#']")) {
  link.onclick = (event) => {
    event.preventDefault();
    const target = byId(link.getAttribute("href").slice(1));
    target.tabIndex = -1;
    target.focus({ preventScroll: true });
    target.scrollIntoView();
  };
}
