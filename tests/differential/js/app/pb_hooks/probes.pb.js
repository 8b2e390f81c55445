// Each file in probes/ exports functions. This runs them all and answers with what each gave.
routerAdd("GET", "/probes/{file}", (e) => {
  const results = {};
  const probes = require(`${__hooks}/probes/${e.request.pathValue("file")}.js`);
  for (const [name, probe] of Object.entries(probes)) {
    try {
      results[name] = { gave: probe(e) };
      JSON.stringify(results[name]);
    } catch (error) {
      results[name] = { threw: String(error) };
    }
  }
  return e.blob(200, "application/json", JSON.stringify(results));
});

routerAdd("GET", "/trail", (e) => {
  const trail = $app.store().get("trail") || "";
  $app.store().remove("trail");
  return e.json(200, trail.split("\n").slice(0, -1));
});
