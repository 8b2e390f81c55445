const { add, note } = require("./rows.js");

function inTransaction(e, work) {
  const outer = e.app;
  outer.runInTransaction((app) => {
    e.app = app;
    try {
      work(app);
    } finally {
      e.app = outer;
    }
  });
}

exports.audited = (e) => {
  const title = e.record.getString("title");
  const { body } = e.requestInfo();
  if (title === "answer myself") return e.json(202, { record: e.record, extra: body.extra });
  if (title === "show context") {
    const { method, url, header } = e.requestEvent.request;
    const sent = new DynamicModel({ title: "" });
    e.bindBody(sent);
    note([e.requestInfo().context, method, url.path, header.get("x-thing"), sent.title].join(" "));
    note([e.get("order"), e.get("batch"), e.auth.id].join(" "));
  }
  if (title === "show upload") {
    const sizes = [e.record.getUnsavedFiles("scan")[0].size, JSON.parse(JSON.stringify(e.record)).scan.size];
    note([body.scan.originalName, e.findUploadedFiles("scan").length, sizes, body.count].join(" "));
  }
  if (title === "show body") {
    const sent = new DynamicModel({ count: "", extra: 0 });
    e.bindBody(sent);
    const described = Object.keys(body).sort().map((key) => [key, typeof body[key], JSON.stringify(body[key])]);
    return e.json(200, { described, sent, own: Object.prototype.hasOwnProperty.call(body, "extra"), has: "note" in body, body });
  }
  inTransaction(e, (app) => {
    e.record.set("_actor", e.auth ? e.auth.id : "guest");
    e.next();
    note(`written ${e.written()}`);
    add(app, "journal", { title, data: { before: e.record.original(), after: e.record.get("count") } });
    if (title === "fail late") throw new ApiError(409, "too late");
    if (title === "crash late") null.length;
  });
};

exports.execute = (e) =>
  inTransaction(e, () => {
    e.record.set("note", `by ${e.record.getString("_actor")}`);
    e.next();
  });

exports.read = (e) => {
  const { query } = e.requestInfo();
  if (e.servedPath && toString(e.app.newFilesystem().getReader(e.servedPath)) !== "words") throw new Error("another file");
  if (e.servedName) e.servedName = `renamed-${e.fileField.name}.txt`;
  inTransaction(e, (app) => {
    add(app, "journal", { title: "read" });
    if (query.fail) throw new ForbiddenError("not now");
    e.next();
  });
};
