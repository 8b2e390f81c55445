function inTransaction(e, work) {
  const outer = e.app;
  try {
    return outer.runInTransaction((app) => {
      e.app = app;
      return work(app);
    });
  } finally {
    e.app = outer;
  }
}

function audit(app, action, record, actor, change) {
  app.save(new Record(app.findCachedCollectionByNameOrId("audit"), { action, record: record.id, actor, change }));
}

function mirror(e) {
  inTransaction(e, (app) => {
    e.next();
    const [entry = new Record(app.findCollectionByNameOrId("directory"))] =
      app.findRecordsByFilter("directory", "id = {:id}", "", 1, 0, { id: e.record.id });
    entry.set("id", e.record.id);
    entry.set("name", e.record.getString("name"));
    app.save(entry);
  });
}

function checkRequest(e) {
  const { body } = e.requestInfo();
  for (const name of ["key", "revision", "created"]) {
    if (name in body) throw new BadRequestError("Not yours to set.", { [name]: new ValidationError("managed", "The server sets it.") });
  }
  const known = e.collection.fields.fieldNames().concat("expected_revision");
  const unknown = Object.keys(body).filter((key) => !known.includes(key));
  if (unknown.length) throw new BadRequestError(`Unknown: ${unknown.sort()}`);
  if (!e.record.isNew() && !Number.isSafeInteger(body.expected_revision)) throw new BadRequestError("Send expected_revision.");
  e.record.set("_actor", e.auth.id);
  e.record.set("_expected", body.expected_revision);
  inTransaction(e, () => e.next());
}

function number(app) {
  const [counter = new Record(app.findCollectionByNameOrId("counters"))] = app.findAllRecords("counters");
  counter.set("value", counter.getInt("value") + 1);
  app.save(counter);
  return counter.getInt("value");
}

function store(e) {
  inTransaction(e, (app) => {
    const { record } = e, isNew = record.isNew();
    const stored = isNew ? null : app.findRecordById(record.collection(), record.id);
    if (stored && stored.getInt("revision") !== record.get("_expected")) throw new ApiError(409, "Stale.", {});
    if (isNew) record.set("key", `T-${number(app)}`);
    record.set("revision", isNew ? 1 : stored.get("revision") + 1);
    e.next();

    const change = {};
    for (const field of record.collection().fields) {
      if (field.type() === "autodate" || field.name === "id") continue;
      const [was, is] = [stored, record].map((each) => each && JSON.parse(JSON.stringify(each))[field.name]);
      const sameValue = stored && JSON.stringify(stored.get(field.name)) === JSON.stringify(record.get(field.name));
      if (!sameValue) change[field.name] = { was, is, text: record.getString(field.name) };
    }
    const row = { id: record.id, title: record.getString("title") };
    app.db().newQuery("DELETE FROM ticket_words WHERE record_id = {:id}").bind(row).execute();
    app.db().newQuery("INSERT INTO ticket_words VALUES ({:id}, {:title})").bind(row).execute();
    audit(app, isNew ? "create" : "update", record, record.getString("_actor"), change);
  });
}

module.exports = { inTransaction, audit, mirror, checkRequest, store };
