// Every step of a change to a collection named `watched…` is noted. Its list rule can name the step
// that fails.
const schemaSteps = ["onCollectionValidate", "onCollectionViewRequest"];
for (const action of ["Create", "Update", "Delete"]) {
  schemaSteps.push(`onCollection${action}Request`, `onCollection${action}`, `onCollection${action}Execute`);
  schemaSteps.push(`onCollectionAfter${action}Success`, `onCollectionAfter${action}Error`);
}
for (const step of schemaSteps) {
  globalThis[step](`(e) => {
    const { collection } = e, { note } = require(__hooks + "/lib/rows.js");
    if (!collection.name.startsWith("watched")) return e.next();
    const asks = (what) => collection.listRule == "id != '" + what + " ${step}'";
    note("${step} " + [collection.name, e.type, !!e.error, collection.fields.fieldNames()]);
    if (asks("refuse")) throw new ForbiddenError("not here");
    if (asks("extend")) collection.fields.add(new TextField({ name: "added" }));
    if (!asks("skip")) e.next();
  }`);
}

onCollectionCreate((e) => {
  e.collection.viewRule = "id != 'tagged'";
  e.next();
}, "watched_tagged");

onCollectionsListRequest((e) => {
  for (const collection of e.collections) collection.viewRule = `${e.result.totalItems} > 0`;
  e.next();
});

onCollectionsImportRequest((e) => {
  if (e.deleteMissing) throw new ForbiddenError("keep the others");
  for (const definition of e.collectionsData) definition.viewRule = "id != 'imported'";
  e.next();
});

onSettingsReload((e) => {
  e.next();
  $app.store().setFunc("reloads", (old) => [...(old ?? []), e.app.settings().meta.senderName]);
});

routerAdd("GET", "/reloads", (e) => {
  const senders = [...($app.store().get("reloads") ?? [])];
  $app.store().remove("reloads");
  return e.json(200, senders);
});

const servedBy = "closure";
$app.onServe().bindFunc((e) => {
  e.app.store().set("served", [servedBy, e.app.hasTable("items")]);
  return e.next();
});
routerAdd("GET", "/served", (e) => e.json(200, $app.store().get("served")));
