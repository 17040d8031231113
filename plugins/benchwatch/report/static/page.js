"use strict";
const root = document.documentElement;
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
// Airflow's page, if this one is framed in it.
const airflow = window.frameElement?.ownerDocument;

function draw(chart) {
  const colour = (name) => getComputedStyle(root).getPropertyValue(`--${name}`).trim();
  const { data, layout } = JSON.parse(chart.dataset.figure, (key, value) =>
    key.endsWith("color") ? colour(value.slice(1)) : value);
  const axis = { gridcolor: colour("line"), linecolor: colour("line"), zeroline: false, automargin: true };
  const template = { layout: {
    paper_bgcolor: colour("card"), plot_bgcolor: colour("card"), xaxis: axis, yaxis: axis,
    font: { family: "system-ui, sans-serif", size: 11, color: colour("muted") },
    margin: { l: 50, r: 30, t: 26, b: 30 },
    legend: { orientation: "h", x: 1, xanchor: "right", y: 1, yanchor: "bottom", traceorder: "normal" },
  } };
  const isNew = !chart.data;
  Plotly.react(chart, data, { ...layout, template }, { responsive: true, displayModeBar: false });
  if (isNew && "live" in document.body.dataset) {
    chart.on("plotly_click", ({ points: [{ customdata: id }] }) => {
      if (id) location.href = `run?${new URLSearchParams({ id })}`;
    });
  }
}

function show() {
  const isDark = airflow ? airflow.documentElement.classList.contains("dark") : systemIsDark.matches;
  root.dataset.theme = isDark ? "dark" : "light";
  const pages = all("[data-page]");
  const current = pages.find((page) => `#${page.dataset.page}` === location.hash) ?? pages[0];
  for (const page of pages) page.hidden = page !== current;
  all(".chart", current).forEach(draw);
}

function filter(form) {
  const { name, ...facets } = Object.fromEntries(new FormData(form));
  for (const line of all("tr[data-status]")) {
    line.hidden = !line.dataset.name.toLowerCase().includes(name.trim().toLowerCase())
      || Object.entries(facets).some(([key, wanted]) => wanted && line.dataset[key] !== wanted);
  }
  document.querySelector("[data-when-none]").hidden = all("tr[data-status]:not([hidden])").length > 0;
}

for (const form of all("form.filters")) {
  form.addEventListener("input", () => filter(form));
  form.addEventListener("submit", (event) => event.preventDefault());
  addEventListener("pageshow", () => filter(form)); // A browser restores the choices on the way back.
}
// Airflow's frame may neither open a window nor leave, so its page follows such a link.
for (const link of airflow ? all("a[data-outside]") : []) {
  link.addEventListener("click", (event) => {
    event.preventDefault();
    Object.assign(airflow.createElement("a"), { href: link.href, target: "_blank", rel: "noopener" }).click();
  });
}
if (airflow) new MutationObserver(show).observe(airflow.documentElement, { attributeFilter: ["class"] });
systemIsDark.addEventListener("change", show);
addEventListener("hashchange", () => { show(); scrollTo(0, 0); });
show();
