// Starts Swagger UI.

const spec = await (await fetch("openapi.json")).json();
// Only the browser knows the path prefix that "Try it out" must use.
spec.servers = [{ url: new URL(".", location).href.slice(0, -1) }];

// Swagger UI takes NDJSON for JSON, and would put its example in quotes.
const linesAsTheyAre = () => ({
  afterLoad() {
    const { getSampleSchema } = this.fn;
    this.fn.getSampleSchema = (schema, type, config, example) =>
      type === "application/x-ndjson" && example ? example : getSampleSchema(schema, type, config, example);
  },
});

SwaggerUIBundle({ spec, plugins: [linesAsTheyAre], dom_id: "#reference", deepLinking: true, validatorUrl: null });
