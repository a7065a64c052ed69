// Does what Grafana does between Prometheus's answers and a table panel, with Grafana's own code.
// For each line of {panel, results} that it reads, it prints a line with the panel's frames.
const { createRequire } = require("node:module");
const { createInterface } = require("node:readline");

const installed = createRequire(`${process.argv[2]}/`);
const { window } = new (installed("jsdom").JSDOM)("", { url: "http://localhost" });
Object.assign(globalThis, { window, document: window.document });
const grafana = installed("@grafana/data");
const { lastValueFrom } = installed("rxjs");
const { transformV2 } = installed("./result_transformer.cjs");

grafana.standardTransformersRegistry.setInit(() =>
  // Some are listed under an old name too.
  [...new Set(Object.values(grafana.standardTransformers))].map((transformation) => ({
    id: transformation.id,
    name: transformation.name,
    transformation,
  })),
);

// As Grafana's server sends them: a frame for each series, or one with no fields.
function framesOf({ refId }, rows) {
  const series = rows.map(([labels, value]) => [
    { name: "Time", type: "time", values: [0] },
    { name: "Value", type: "number", values: [value], labels },
  ]);
  return (series.length ? series : [[]]).map((fields) => grafana.toDataFrame({ refId, fields }));
}

async function shownBy({ panel: { targets, transformations }, results }) {
  // Grafana passes over a transformation that it does not know.
  transformations.forEach(({ id }) => grafana.standardTransformersRegistry.get(id));
  const data = targets.flatMap((target, at) => framesOf(target, results[at]));
  const queried = transformV2({ data }, { targets }, {}).data;
  const frames = await lastValueFrom(grafana.transformDataFrame(transformations, queried));
  return frames.map((frame) =>
    Object.fromEntries(
      frame.fields.map((field) => [grafana.getFieldDisplayName(field, frame), field.values]),
    ),
  );
}

(async () => {
  for await (const line of createInterface({ input: process.stdin })) {
    console.log(JSON.stringify(await shownBy(JSON.parse(line))));
  }
})();
