// A help desk, written the way that apps for the Go server are. Its accounts begin in `agents`.
migrate((app) => {
  app.save(new Collection({
    id: "pbc_agents00001", type: "auth", name: "agents", authToken: { duration: 604800 },
    authAlert: { enabled: false }, fields: [{ name: "name", type: "text", required: true }],
  }));
  const staff = "@request.auth.collectionName = 'agents'";
  const text = (name, more) => ({ name, type: "text", ...more });
  const create = (name, fields, more) => app.save(new Collection({
    type: "base", name, fields: [...fields, { name: "created", type: "autodate", onCreate: true }], ...more,
  }));
  create("tickets", [
    text("key"), text("title", { required: true }),
    { name: "revision", type: "number", onlyInt: true },
    { name: "owner", type: "relation", collectionId: "pbc_agents00001", maxSelect: 1 },
    { name: "due", type: "date" },
    { name: "labels", type: "select", values: ["bug", "idea"], maxSelect: 2 },
    { name: "facts", type: "json", maxSize: 4000 },
    { name: "updated", type: "autodate", onCreate: true, onUpdate: true },
  ], {
    listRule: staff, viewRule: staff, createRule: staff, updateRule: staff,
    indexes: ["CREATE UNIQUE INDEX idx_tickets_key ON tickets (key)"],
  });
  create("scans", [
    { name: "file", type: "file", maxSelect: 1, maxSize: 100000, protected: true, required: true },
    text("sha256", { pattern: "^[a-f0-9]{64}$" }),
  ], { createRule: staff, viewRule: `${staff} && @request.context = 'protectedFile'` });
  create("notices", [text("key"), text("subject"), text("recipient")], { createRule: staff, updateRule: staff });
  create("audit", [text("action"), text("record"), text("actor"), { name: "change", type: "json" }]);
  create("directory", [text("name")]);
  create("enquiries", [text("message")]);
  create("counters", [{ name: "value", type: "number" }]);

  app.db().newQuery(`CREATE VIRTUAL TABLE "ticket_words" USING fts5("record_id" UNINDEXED, "title", tokenize='unicode61')`).execute();
  app.db().newQuery(`
    CREATE TRIGGER audit_is_final BEFORE UPDATE ON audit
    BEGIN SELECT RAISE(ABORT, 'the audit is final'); END`).execute();

  const agent = new Record(app.findCollectionByNameOrId("agents"));
  agent.id = "ann000000000001";
  agent.set("name", "Ann");
  agent.setEmail("ann@example.com");
  agent.setPassword("correct-horse-1");
  agent.setVerified(true);
  app.save(agent);
  app.save(new Record(app.findCollectionByNameOrId("tickets"), { id: "old000000000001", title: "Old", owner: agent.id }));

  const settings = app.settings();
  Object.assign(settings.batch, { enabled: true, maxRequests: 100, timeout: 120 });
  app.save(settings);
});
