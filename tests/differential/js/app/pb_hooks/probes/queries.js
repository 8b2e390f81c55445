const { add, undone, failure, throws } = require("../lib/rows.js");
const ids = (records) => records.map((record) => record.id);
const titles = (condition) => $app.findAllRecords("items", condition).map((r) => r.get("title")).sort();
const one = (sql, shape) => {
  const row = new DynamicModel(shape);
  $app.db().newQuery(sql).one(row);
  return row;
};
const all = (query, shape) => {
  const rows = arrayOf(new DynamicModel(shape));
  query.all(rows);
  return rows;
};

module.exports = {
  row: () => {
    const [whole, text, truth, list, map] = [nullInt(), nullString(), nullBool(), nullArray(), nullObject()];
    $app.db().newQuery(`SELECT 7 a, 'x' b, 1 c, '[1, 2]' d, '{"k": 3}' e`).row(whole, text, truth, list, map);
    return [whole, whole + 1, whole == 7, `${text}`, truth, list, list[1], map, map.get("k")];
  },
  rowOfSelect: () => {
    const count = nullFloat();
    $app.db().select("count(*)").from("cheap").row(count);
    return +count;
  },
  badRows: () => [["1"], ["1 n", 0], ["NULL n", nullString()], ["1 WHERE 0", nullInt()]].map(
    ([sql, ...targets]) => failure(() => $app.db().newQuery(`SELECT ${sql}`).row(...targets))),
  scan: () => {
    const rows = $app.db().newQuery("SELECT 1 n UNION SELECT 2").rows(), n = nullInt(), found = [rows.columns()];
    while (rows.next()) { rows.scan(n); found.push(+n); }
    return found;
  },
  gapBeforeGroup: () => [
    "price > 0 (title = 'Bolt' || title = 'Nut')", "(price > 99)(price > 0)", "price > 99 || title = 'Nut' (title = 'Bolt')",
    "price > 99 || price > 0 && sold = true (title = 'Nut')", "price > 99 || (price > 0 (title = 'Nut')) && price > 0",
    "price > 99 || price > 99 (price > 0) && title = 'Nut'",
  ].map((filter) => ids($app.findRecordsByFilter("items", filter, "id"))),
  otherGaps: () => ["price > 0 sold = true", "(price > 0) sold = true", "price > 0 ()", "title = shelf.label(price > 0)"].map(
    (filter) => throws(() => $app.findRecordsByFilter("items", filter))),
  missingRecord: () => failure(() => $app.findRecordById("items", "nothing")),
  missingCollection: () => failure(() => $app.findCollectionByNameOrId("nothing")),
  missingByFilter: () => failure(() => $app.findFirstRecordByFilter("items", "price > 99")),
  missingAccount: () => failure(() => $app.findAuthRecordByEmail("users", "no@example.com")),
  byFilter: () => [
    ids($app.findRecordsByFilter("items", "", "-price", 0, 0)),
    ids($app.findRecordsByFilter("items", "price > {:least} && title != {:t}", "title", 1, 1, { least: 1 }, { t: "it's" })),
    ids($app.findRecordsByFilter("items", "shelf.label = 'top' && secret = 'hush'")),
    ids($app.findRecordsByFilter("items", "title:lower = {:t}", "", 2, 0, { t: "bolt" })),
    ids($app.findRecordsByFilter("items", "due > {:d} && sold = {:s}", "", 0, 0, { d: new DateTime("2030-01-01 00:00:00Z"), s: true })),
    ids($app.findRecordsByFilter("items", "shelf = {:none}", "", 0, 0, { none: null })),
    $app.findRecordsByFilter("items", "price > 99", "", 0, 0).length,
  ],
  badFilter: () => [throws(() => $app.findRecordsByFilter("items", "nope = 1")), throws(() => $app.findRecordsByFilter("items", "("))],
  byData: () => [$app.findFirstRecordByData("items", "title", "Bolt").id, $app.findFirstRecordByData("items", "sold", true).id],
  byIds: () => ids($app.findRecordsByIds($app.findCollectionByNameOrId("items"), ["item00000000002", "no"])),
  narrowed: () => throws(() => $app.findRecordById("items", "item00000000002", (q) => void q.andWhere($dbx.exp("price > 5")))),
  counts: () => [$app.countRecords("items"), $app.countRecords("items", $dbx.hashExp({ sold: true }), null), $app.countRecords("cheap")],
  conditions: () => [
    titles($dbx.exp("[[price]] > {:p}", { p: 5 })),
    titles($dbx.hashExp({ title: ["Bolt", "Nut"], sold: false })),
    titles($dbx.not($dbx.in("title", "Bolt"))),
    titles($dbx.or($dbx.like("title", "nvi"), $dbx.between("price", 1, 3))),
    titles($dbx.and($dbx.notIn("title", "Nut"), $dbx.notLike("title", "B").match(false, true))),
    titles($dbx.exists($dbx.exp("SELECT 1 FROM shelves WHERE shelves.id = items.shelf"))),
    titles($dbx.in("title")),
  ],
  model: () => one("SELECT count(*) AS n, 1.5 AS f, 'x' AS s, 1 AS b, '[1]' AS l, '{\"k\":2}' AS m, 7 AS extra FROM items",
    { n: 0, f: -0, s: "", b: false, l: [], m: {}, unset: "kept" }),
  modelMembers: () => {
    const row = one("SELECT '{\"k\":2}' AS m, 3 AS snake_case, 4 AS camelCase", { m: {}, snake_case: 0, camelCase: 0 });
    return [row.m.get("k"), row.snake_case, row.camelCase];
  },
  nullable: () => one("SELECT NULL AS a, 'x' AS b, 2 AS c", { a: nullString(), b: nullString(), c: nullInt() }),
  nullIntoText: () => throws(() => one("SELECT NULL AS a", { a: "" })),
  fractionIntoInteger: () => throws(() => one("SELECT 1.5 AS a", { a: 0 })),
  noRow: () => failure(() => one("SELECT 1 AS a WHERE 0", { a: 0 })),
  badSql: () => throws(() => one("SELECT nothing FROM nowhere", { a: 0 })),
  rawRows: () => all($app.db().newQuery("SELECT * FROM tally WHERE n = {:n}").bind({ n: 3 }), { name: "", n: 0, other: "x" }),
  builder: () => all(
    $app.db().select("i.title", "s.label AS place", "count(*) as n").from("items i")
      .leftJoin("shelves s", $dbx.exp("s.id = i.shelf")).where($dbx.exp("i.price > {:p}", { p: 1 }))
      .andWhere($dbx.like("i.title", "l")).groupBy("i.id").having($dbx.exp("n > 0"))
      .orderBy("i.price DESC").andOrderBy("i.id").limit(5).offset(0),
    { title: "", place: nullString(), n: 0 }),
  recordQuery: () => {
    const records = arrayOf(new Record());
    $app.recordQuery("items").andWhere($dbx.hashExp({ sold: false })).orderBy("title ASC").limit(3).all(records);
    const first = new Record();
    $app.recordQuery("items").orderBy("title").one(first);
    return [records.length, records[0].get("title"), first.get("tags"), first.isNew()];
  },
  writes: () => undone((app) => [
    app.db().insert("tally", { name: "b", n: 1 }).execute().rowsAffected(),
    app.db().update("tally", { n: 9 }, $dbx.exp("n > 0")).execute().rowsAffected(),
    app.db().delete("tally", $dbx.hashExp({ name: "b" })).execute().rowsAffected(),
    all(app.db().select().from("tally"), { name: "", n: 0 }),
  ]),
  schemaBuilder: () => undone((app) => {
    const db = app.db();
    for (const query of [
      db.createTable("a", { k: "text primary key", gone: "int" }, "STRICT"), db.renameTable("a", "b"),
      db.addColumn("b", "v", "int"), db.renameColumn("b", "v", "w"), db.dropColumn("b", "gone"),
      db.createIndex("b", "one", "k", "w"), db.createUniqueIndex("b", "two", "w"), db.dropIndex("b", "one"),
      db.insert("b", { k: "x" }), db.truncateTable("b"), db.dropTable("tally"),
    ]) query.execute();
    return [app.tableColumns("b"), Object.keys(app.tableIndexes("b")), all(db.select().from("b"), { k: "" }), app.hasTable("tally")];
  }),
  savedView: () => undone((app) => {
    app.saveView("v", " SELECT 1 AS x; ");
    app.saveView("v", "SELECT 2 AS y");
    return [app.tableColumns("v"), throws(() => app.saveView("w", "SELECT * FROM nowhere")), app.hasTable("w")];
  }),
  cursor: () => {
    const rows = $app.db().select("title").from("items").orderBy("title").rows(), seen = [];
    while (rows.next()) {
      seen.push(new DynamicModel({ title: "" }));
      rows.scanStruct(seen.at(-1));
    }
    return [seen, rows.err(), rows.close()];
  },
  emptyJsonIsBoundAsNull: () => {
    const details = new Record($app.findCollectionByNameOrId("items")).get("details");
    return all($app.db().newQuery("SELECT typeof({:details}) AS t").bind({ details }), { t: "" });
  },
  triggersAndSearch: () => undone((app) => {
    app.db().newQuery(`
      CREATE VIRTUAL TABLE "words" USING fts5("record_id" UNINDEXED, "body", tokenize='unicode61');
      CREATE TRIGGER index_shelf AFTER INSERT ON shelves BEGIN
        INSERT INTO words VALUES (new.id, new.label);
        SELECT RAISE(ABORT, 'no') WHERE new.label = 'refused';
      END`).execute();
    add(app, "shelves", { label: "what? :now $x" });
    const query = app.db().newQuery("SELECT body, json_extract('{\"a\":1}', '$.a') AS a FROM words WHERE words MATCH {:q} AND {:q} != '?'");
    return [all(query.bind({ q: "now" }), { body: "", a: 0 }), throws(() => add(app, "shelves", { label: "refused" }))];
  }),
  expansion: () => {
    const record = $app.findRecordById("items", "item00000000001");
    const errors = $app.expandRecord(record, ["shelf", "similar", "nope"], null);
    return [Object.keys(errors), record.expandedOne("shelf").get("label"), ids(record.expandedAll("similar")), record];
  },
  access: (e) => {
    const record = $app.findRecordById("items", "item00000000001");
    const asAnn = new RequestInfo({ auth: $app.findRecordById("users", "user00000000001") });
    return [
      $app.canAccessRecord(record, e.requestInfo(), "price > 5"),
      $app.canAccessRecord(record, e.requestInfo(), "@request.auth.id != ''"),
      $app.canAccessRecord(record, asAnn, "@request.auth.name = 'Ann'"),
      $app.canAccessRecord(record, asAnn, record.collection().viewRule),
      $app.canAccessRecord(record, asAnn, null),
    ];
  },
  nestedTransactions: () => {
    const seen = [$app.isTransactional()];
    seen.push(failure(() => $app.runInTransaction((outer) => {
      add(outer, "shelves", { label: "outer" });
      outer.runInTransaction((inner) => {
        add(inner, "shelves", { label: "inner" });
        seen.push(inner.isTransactional(), inner.countRecords("shelves"));
      });
      throw new Error("too late");
    })));
    return [seen, $app.countRecords("shelves")];
  },
  innerFailureCaught: () => undone((outer) => {
    failure(() => outer.runInTransaction((inner) => {
      add(inner, "shelves", { label: "inner" });
      throw new Error("inner");
    }));
    return outer.countRecords("shelves");
  }),
  returnedError: () => [throws(() => $app.runInTransaction((app) => {
    add(app, "shelves", { label: "x" });
    return new BadRequestError("returned");
  })), $app.countRecords("shelves")],
  thrownThroughTransaction: () => [new ForbiddenError("no"), new TypeError("no"), "text", { a: 1 }].map((thrown) => {
    try {
      $app.runInTransaction(() => { throw thrown; });
    } catch (caught) {
      return [caught === thrown, caught.status, caught instanceof ForbiddenError];
    }
  }),
  truncation: () => undone((app) => {
    app.truncateCollection(app.findCollectionByNameOrId("shelves"));
    return app.countRecords("items");
  }),
  tables: () => [$app.hasTable("TALLY"), $app.hasTable("no"), $app.tableColumns("items"), Object.keys($app.tableIndexes("items")).sort()],
  accountRows: () => undone((app) => {
    const user = app.findRecordById("users", "user00000000001");
    const row = add(app, "_otps", { collectionRef: user.collection().id, recordRef: user.id, password: "123456" });
    const otp = app.findOTPById(row.id);
    const found = [otp.id === row.id, otp.recordRef(), otp.sentTo(), otp.hasExpired(60e9), otp.validatePassword("123456"), app.findAllOTPsByRecord(user).length];
    app.delete(otp);
    return [found, app.findAllOTPsByRecord(user).length, app.findAllExternalAuthsByRecord(user).length];
  }),
};
