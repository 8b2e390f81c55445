const { add, undone, failure, throws } = require("../lib/rows.js");
const anvil = () => $app.findRecordById("items", "item00000000001");
const bolt = () => $app.findRecordById("items", "item00000000002");
const ann = () => $app.findAuthRecordByEmail("users", "ann@example.com");
const blank = () => new Record($app.findCollectionByNameOrId("items"));
const KEYS = "id title price sold due tags size shelf details secret similar place nothing".split(" ");
const each = (read) => () =>
  [anvil(), bolt()].map((r) => Object.fromEntries(KEYS.map((key) => [key, read(r, key)])));
const assigned = (key, ...values) => () =>
  values.map((value) => {
    const record = blank();
    record.set(key, value);
    return [record.getString(key), JSON.parse(JSON.stringify(record))[key]];
  });

module.exports = {
  get: each((r, key) => r.get(key)),
  getRaw: each((r, key) => r.getRaw(key)),
  getTypes: each((r, key) => [typeof r.get(key), Array.isArray(r.get(key)), !!r.get(key)]),
  getAsText: each((r, key) => `${r.get(key)}`),
  getAsJson: each((r, key) => JSON.stringify(r.get(key))),
  toString: each((r, key) => toString(r.get(key))),
  getString: each((r, key) => r.getString(key)),
  getBool: each((r, key) => r.getBool(key)),
  getInt: each((r, key) => r.getInt(key)),
  getFloat: each((r, key) => r.getFloat(key)),
  getStringSlice: each((r, key) => (key === "place" || key === "due" ? null : r.getStringSlice(key))),
  getDateTime: () => ["due", "title", "nothing"].map((key) => anvil().getDateTime(key).string()),
  json: () => anvil(),
  jsonKeyOrder: () => Object.keys(JSON.parse(JSON.stringify(anvil()))),
  blankJson: () => JSON.stringify(blank()),
  publicExport: () => JSON.stringify(bolt().publicExport().details) + anvil().publicExport().title,
  fieldsData: () => Object.keys(anvil().fieldsData()).sort(),
  setText: assigned("title", "x", 5, 1.25, true, null, undefined, ["a"], { a: 1 }, "é😀"),
  setNumber: assigned("price", 3, "4.5", "x", true, null, 1e21, -0.5),
  setBool: assigned("sold", true, "true", "yes", 1, 0, null, ""),
  setDate: assigned("due", "2030-01-02T03:04:05Z", "2030-01-02", "", null, "soon", new Date(1e12), new DateTime("2030-05-06 07:08:09Z")),
  setSelect: assigned("tags", "a", ["a", "a", "b"], '["c"]', null, ""),
  setJson: assigned("details", { b: 1, a: { d: "x", c: [] } }, [1, "2"], "text", '{"a": 1}', "12", 12, true, null, "", "null"),
  setJsonFromAnother: () => {
    const record = blank();
    record.set("details", anvil().get("details"));
    const copied = record.getString("details");
    record.set("details", { was: anvil().get("details"), due: anvil().get("due"), tags: anvil().get("tags") });
    return [copied, record.getString("details")];
  },
  modifiers: () => {
    const record = anvil();
    record.set("price+", 1);
    record.set("tags-", "a");
    record.set("+tags", ["b"]);
    return [record.get("price"), record.get("tags"), record.original().get("tags")];
  },
  listMethods: () => {
    const tags = anvil().get("tags");
    return [tags.length, tags.includes("c"), tags.map((tag) => tag + "!"), [...tags], tags.join("|")];
  },
  customKeys: () => {
    const record = anvil();
    record.set("_actor", { id: "x", list: [1] });
    const before = "_actor" in JSON.parse(JSON.stringify(record));
    return [record.get("_actor").list[0], record.getString("_actor"), before, record.fresh().get("_actor"),
      record.clone().get("_actor"), JSON.parse(JSON.stringify(record.withCustomData(true)))._actor];
  },
  hiding: () => Object.keys(anvil().hide("title", "price").unhide("secret").publicExport()).sort(),
  unmarshalJSONField: () => {
    const shape = new DynamicModel({ z: 0, a: [] });
    anvil().unmarshalJSONField("details", shape);
    return [shape.z, shape.a];
  },
  state: () => [anvil().isNew(), blank().isNew(), blank().id, blank().original().isNew(),
    anvil().collection().name, anvil().baseFilesPath(), anvil().tableName(), anvil().isSuperuser()],
  instances: () => [blank() instanceof Record, anvil() instanceof Record],
  originalOutlivesSave: () => undone((app) => {
    const record = app.findRecordById("items", "item00000000002");
    record.set("price", 7);
    app.save(record);
    const fresh = add(app, "items", { title: "New" });
    return [record.original().get("price"), fresh.isNew(), fresh.original().get("title"), fresh.id.length];
  }),
  autodates: () => undone((app) => {
    const record = new Record(app.findCollectionByNameOrId("items"), { title: "Old" });
    record.set("updated", "2001-01-01 00:00:00.000Z");
    record.setRaw("created", new DateTime("2002-02-02 00:00:00.000Z"));
    app.save(record);
    return [record.getString("created"), record.getString("updated")];
  }),
  withoutHooks: () => undone((app) => {
    app.db().newQuery("UPDATE items SET updated = '2001-01-01 00:00:00.000Z'").execute();
    const record = app.findRecordById("items", "item00000000002");
    record.set("price", -1);
    app.unsafeWithoutHooks().save(record);
    return app.findRecordById("items", record.id);
  }),
  validation: () => {
    const record = blank();
    record.load({ price: -1, size: "xl", shelf: "missing00000000" });
    try {
      $app.save(record);
    } catch (error) {
      return [error.name, error.message, new BadRequestError("no", error.value).data];
    }
  },
  duplicate: () => failure(() => add($app, "items", { title: "Bolt" })),
  noValidate: () => undone((app) => {
    const record = blank();
    app.saveNoValidate(record);
    return app.countRecords("items");
  }),
  cascade: () => undone((app) => {
    app.delete(app.findRecordById("shelves", "shelf0000000001"));
    return app.findAllRecords("items").map((record) => record.id);
  }),
  account: () => [ann(), ann().ignoreEmailVisibility(true).publicExport().email, ann().email(), ann().verified(),
    ann().tokenKey().length, ann().validatePassword("correct-horse-1"), ann().validatePassword("no"),
    ann().getString("password"), ann().getString("password:hash").slice(0, 4)],
  tokenKey: () => {
    const user = ann();
    user.refreshTokenKey();
    return [user.tokenKey() === user.original().tokenKey(), user.tokenKey().length];
  },
  tokens: () => [
    $app.findAuthRecordByToken(ann().newAuthToken(), "auth").id,
    $app.findAuthRecordByToken(ann().newFileToken()).id,
    throws(() => $app.findAuthRecordByToken(ann().newFileToken(), "auth")),
    throws(() => $app.findAuthRecordByToken("")),
    $security.parseUnverifiedJWT(ann().newStaticAuthToken(60e9)).refreshable,
  ],
  storedFile: () => {
    const files = $app.newFilesystem();
    const key = `${anvil().baseFilesPath()}/${anvil().getString("photo")}`;
    const reader = files.getReader(key);
    try {
      return [anvil().get("photo"), toString(reader), reader.size(), files.exists(key), files.exists("no"),
        throws(() => files.getReader("no")), toString($os.readFile(`${$app.dataDir()}/storage/${key}`))];
    } finally {
      reader.close();
      files.close();
    }
  },
  fileIntoCommand: () => {
    const command = $os.cmd("wc", "-c");
    command.stdin = $app.newFilesystem().getReader(`${anvil().baseFilesPath()}/${anvil().get("photo")}`);
    return String.fromCharCode(...command.output()).trim();
  },
  unsavedFile: () => {
    const record = blank();
    record.set("photo", $filesystem.fileFromBytes([104, 105], "Hi There.TXT"));
    const [file] = record.getUnsavedFiles("photo");
    const held = record.get("photo");
    return [file.name, file.originalName, file.size, toString(file.reader.open()), typeof held, held.size,
      record.getString("photo"), record.getRaw("photo").name];
  },
};
