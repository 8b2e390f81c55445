// GET lists the members of each kind of object. POST answers with those that are neither present
// nor refused by name.
routerAdd("GET", "/members", (e) => {
  const found = {};
  for (const [kind, object] of Object.entries(require(`${__hooks}/lib/samples.js`)(e))) {
    found[kind] = Object.keys(object).filter((key) => !/^\d+$/.test(key));
  }
  return e.json(200, found);
});

routerAdd("POST", "/members", (e) => {
  const wanted = JSON.parse(toString(e.request.body)), silent = {};
  for (const [kind, object] of Object.entries(require(`${__hooks}/lib/samples.js`)(e))) {
    const keys = wanted[kind].filter((key) => {
      try {
        return object[key] === undefined;
      } catch (error) {
        return !String(error).includes(`${key} is not supported`);
      }
    });
    if (keys.length) silent[kind] = keys.join(" ");
  }
  return e.json(200, silent);
});

$app.store().set("globals", JSON.stringify(Object.getOwnPropertyNames(globalThis)));
routerAdd("GET", "/globals", (e) => e.blob(200, "application/json", $app.store().get("globals")));
