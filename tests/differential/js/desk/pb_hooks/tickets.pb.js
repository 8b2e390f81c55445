// A date that cannot be read would be stored as empty, so it is refused before the record is loaded.
routerUse((e) => {
  const isBatch = e.request.url.path === "/api/batch";
  if (!isBatch && e.request.pathValue("collection") !== "tickets") return e.next();
  let sent;
  try {
    sent = e.requestInfo().body;
  } catch (error) {
    throw new ApiError(422, "That cannot be read.");
  }
  for (const { due } of isBatch ? sent.requests.map((each) => each.body ?? {}) : [sent]) {
    if (due && new DateTime(String(due)).isZero()) throw new BadRequestError("", { due: new ValidationError("date", "not a date") });
  }
  return e.next();
});

onRecordCreateRequest((e) => require(`${__hooks}/writes.js`).checkRequest(e), "tickets");
onRecordUpdateRequest((e) => require(`${__hooks}/writes.js`).checkRequest(e), "tickets");
onRecordCreateRequest((e) => [e].forEach((each) => each.next()));
onRecordCreateExecute((e) => require(`${__hooks}/writes.js`).store(e), "tickets");
onRecordUpdateExecute((e) => require(`${__hooks}/writes.js`).store(e), "tickets");
onRecordDeleteRequest((e) => {
  e.record.set("_actor", e.hasSuperuserAuth() ? "superuser" : e.auth.id);
  return e.next();
}, "tickets");
onRecordDeleteExecute((e) => {
  const { inTransaction, audit } = require(`${__hooks}/writes.js`);
  inTransaction(e, (app) => {
    e.next();
    audit(app, "delete", e.record, e.record.getString("_actor"), { before: e.record.publicExport() });
  });
}, "tickets");

onRecordValidate((e) => {
  const title = e.record.getString("title");
  if (title === "one error") throw new ValidationError("rule", "a rule is broken");
  if (title === "field errors") throw new BadRequestError("a rule is broken", { title: new ValidationError("rule", "no") });
  if (title === "plain error") throw new Error("a rule is broken");
  e.next();
}, "tickets");

onRecordCreateExecute((e) => {
  if (e.record.getString("change").includes("break the audit")) throw new Error("the audit is broken");
  e.next();
}, "audit");

onRecordAfterCreateSuccess((e) => {
  e.next();
  if (e.record.getString("title") === "fail after the commit") throw new ForbiddenError();
}, "tickets");

// A read is audited once its answer is ready, and is not given if that fails.
onRecordsListRequest((e) => {
  const { inTransaction, audit } = require(`${__hooks}/writes.js`), { reason } = e.requestInfo().query;
  inTransaction(e, (app) => {
    e.next();
    if (reason) audit(app, "list", e.records[0], e.auth.id, [reason]);
  });
}, "tickets");

routerAdd("GET", "/words", (e) => {
  const rows = arrayOf(new DynamicModel({ record_id: "", score: -0, excerpt: "" }));
  e.app.db().newQuery(`
    SELECT record_id, round(bm25(ticket_words), 3) AS score, snippet(ticket_words, 1, '[', ']', '…', 8) AS excerpt
    FROM ticket_words WHERE ticket_words MATCH {:q} ORDER BY record_id LIMIT {:most}`)
    .bind({ q: e.request.url.query().get("q"), most: 5 }).all(rows);
  return e.json(200, rows.map((row) => [row.record_id, row.excerpt]));
}, $apis.requireAuth("users"));

onRecordCreateExecute((e) => {
  require(`${__hooks}/writes.js`).inTransaction(e, (app) => {
    e.next();
    const key = `${e.record.baseFilesPath()}/${e.record.getString("file")}`;
    const [digest] = toString($os.cmd("sha256sum", "--", `${app.dataDir()}/storage/${key}`).output()).split(/\s/);
    const files = app.newFilesystem(), reader = files.getReader(key), copy = `${app.dataDir()}/${$security.randomString(12)}`;
    try {
      $os.writeFile(copy, toBytes(reader), 0o600);
      if (!toString($os.cmd("sha256sum", copy).output()).startsWith(digest)) throw new Error("the copy differs");
      reader.seek(0, 0);
      const piped = $os.cmd("sha256sum");
      piped.stdin = reader;
      require(`${__hooks}/writes.js`).audit(app, "hash", e.record, "", toString(piped.output()));
    } finally {
      reader.close();
      files.close();
      $os.remove(copy);
    }
    e.record.set("sha256", digest);
    app.saveNoValidate(e.record);
  });
}, "scans");

onFileDownloadRequest((e) => {
  const reader = e.app.findAuthRecordByToken(e.requestInfo().query.token, "file");
  e.requestEvent.response.header().set("Cache-Control", "no-store");
  require(`${__hooks}/writes.js`).inTransaction(e, (app) => {
    e.next();
    require(`${__hooks}/writes.js`).audit(app, "download", e.record, reader.id, [e.requestInfo().query.reason]);
  });
}, "scans");
