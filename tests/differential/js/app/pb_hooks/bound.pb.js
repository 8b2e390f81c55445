// Hooks bound through `$app`. Unlike the global functions' handlers, these see their file.
const suffix = "!";
let calls = 0;

$app.onRecordCreateRequest("shelves").bindFunc((e) => {
  if (e.record.get("label").startsWith("bound")) e.record.set("label", `${e.record.get("label")} ${++calls}${suffix}`);
  return e.next();
});
$app.onRecordCreateExecute("shelves").bindFunc((e) => {
  if (e.record.get("label").startsWith("bound refused")) throw new Error(`no${suffix}`);
  return e.next();
});
for (const [id, priority, mark] of [["late", 5, "L"], ["early", -5, "E"], ["gone", 0, "G"], ["late", 5, "R"]]) {
  $app.onRecordCreate("shelves").bind({ id, priority, func(e) {
    if (e.record.get("label").startsWith("bound")) e.record.set("label", e.record.get("label") + mark);
    return e.next();
  } });
}
$app.onRecordCreate().unbind("gone");

onBootstrap((e) => {
  e.next();
  e.app.onRecordEnrich("shelves").bindFunc((event) => {
    if (event.record.get("label").startsWith("bound")) event.record.hide("id");
    return event.next();
  });
});

$app.onServe().bindFunc((e) => {
  const group = e.router.group("/served");
  group.get("/closure/{name}", (request) => request.json(200, [request.request.pathValue("name"), suffix, request.get("mark")]));
  group.post("/guarded", (request) => request.noContent(204)).bind($apis.requireAuth());
  group.group("/files").get("/{path...}", $apis.static(`${__hooks}/site`, false));
  group.bindFunc((request) => { request.set("mark", suffix); return request.next(); });
  e.router.bindFunc((request) => request.request.header.get("X-Served") ? request.string(200, "served") : request.next());
  return e.next();
});

cronAdd("yearly note", "0 0 1 1 *", () => $app.store().set("ran", "yes"));
routerAdd("GET", "/ran", (e) => e.json(200, $app.store().get("ran")));

routerAdd("POST", "/render", (e) => {
  const { text, data } = JSON.parse(toString(e.request.body));
  const item = e.app.findRecordById("items", "item00000000001");
  const views = `${__hooks}/views`;
  const renderer = {
    files: () => $template.loadFiles(`${views}/layout.html`, `${views}/page.html`),
    layout: () => $template.loadFiles(`${views}/layout.html`),
    folder: () => $template.loadFS($os.dirFS(views), "*.html"),
    missing: () => $template.loadFiles(`${views}/none.html`),
  }[text]?.() ?? $template.loadString(text);
  return e.html(200, renderer.render({ ...data, item, items: [item], due: item.get("due") }));
});

routerAdd("POST", "/apple", (e) => {
  const form = Object.assign(new AppleClientSecretCreateForm(e.app), JSON.parse(toString(e.request.body)));
  return e.string(200, form.submit());
});
