// Lines and bars, drawn by Chart.js.

import "./vendor/chart-4.6.5.min.js";
import { h } from "./dom.js";
import { Drawing } from "./drawing.js";
import { percent, whole } from "./words.js";

const { Chart } = globalThis;
Object.assign(Chart.defaults, { animation: false, maintainAspectRatio: false });
Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;

export const chart = (selector, title, spec) =>
  h(`fim-chart${selector}`, {
    role: "img",
    "aria-label": title,
    title: spec.kind === "spark" && title,
    "data-spec": JSON.stringify(spec),
  });

const line = (data, borderColor, more) => ({
  type: "line",
  data,
  borderColor,
  borderWidth: 1.75,
  pointRadius: 0,
  spanGaps: true,
  ...more,
});

function spark({ shares, usual }, colour) {
  const datasets = [line(shares, colour(), { fill: "origin", backgroundColor: colour(null, 0.12) })];
  if (usual)
    datasets.push(
      line(
        shares.map(() => usual),
        colour("quiet"),
        { borderWidth: 1, borderDash: [2, 3] },
      ),
    );
  return {
    data: { labels: shares.map(() => ""), datasets },
    options: {
      events: [],
      layout: { padding: 1 },
      // From zero, so that a steady set looks steady.
      scales: { x: { display: false }, y: { display: false, min: 0, bounds: "data" } },
      plugins: { legend: { display: false } },
    },
  };
}

function sales({ labels, counts, shares }, colour) {
  const color = colour("quiet");
  const share = {
    label: "Share of all baskets",
    yAxisID: "share",
    backgroundColor: colour("warn"),
    pointRadius: shares.length < 40 ? 2 : 0,
  };
  const bars = {
    type: "bar",
    label: "Baskets",
    data: counts,
    backgroundColor: colour("accent", 0.55),
    borderRadius: 3,
    maxBarThickness: 64,
  };
  const label = ({ dataset, raw }) => `${dataset.label}: ${dataset.type === "bar" ? whole(raw) : percent(raw ?? 0)}`;
  return {
    data: { labels, datasets: [line(shares, colour("warn"), share), bars] },
    options: {
      interaction: { mode: "index", intersect: false },
      scales: {
        x: { grid: { display: false }, ticks: { color, maxRotation: 0, autoSkipPadding: 24 } },
        y: { min: 0, grid: { color: colour("line") }, ticks: { color, precision: 0 } },
        share: {
          min: 0,
          position: "right",
          grid: { display: false },
          ticks: {
            color: colour("warn"),
            format: { style: "percent", maximumFractionDigits: 2, minimumFractionDigits: 0 },
          },
        },
      },
      plugins: {
        legend: { align: "end", reverse: true, labels: { color, boxWidth: 12 } },
        tooltip: { callbacks: { label } },
      },
    },
  };
}

class ChartElement extends Drawing {
  #chart = null;

  draw(spec) {
    const config = { spark, sales }[spec.kind](spec, this.colour.bind(this));
    if (this.#chart) Object.assign(this.#chart, config).update();
    else this.#chart = new Chart(this.appendChild(h("canvas")), config);
  }

  erase() {
    this.#chart?.destroy();
    this.#chart = null;
    this.replaceChildren();
  }
}

customElements.define("fim-chart", ChartElement);
