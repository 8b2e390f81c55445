// Collections as an author writes them by hand.
migrate((app) => {
  const users = app.findCollectionByNameOrId("_pb_users_auth_");
  users.fields.add(new BoolField({ name: "locked" }), new TextField({ name: "name", max: 80 }));
  users.fields.removeByName("avatar");
  users.fields.getByName("email").required = false;
  users.listRule = users.viewRule = "@request.auth.id != ''";
  users.deleteRule = null;
  users.authToken.duration = 3600;
  users.authAlert.enabled = false;
  users.passwordAuth.identityFields = ["email"];
  users.otp = { ...JSON.parse(JSON.stringify(users.otp)), enabled: true, length: 6 };
  users.oauth2.mappedFields.avatarURL = "";
  users.indexes.push("CREATE INDEX idx_users_name ON users (name)");
  app.save(users);

  const open = { listRule: "", viewRule: "", createRule: "", updateRule: "", deleteRule: "" };
  const stamps = [
    { name: "created", type: "autodate", onCreate: true },
    { name: "updated", type: "autodate", onCreate: true, onUpdate: true },
  ];
  const shelves = new Collection({
    type: "base",
    name: "shelves",
    ...open,
    fields: [{ name: "label", type: "text", required: true }],
  });
  app.save(shelves);

  const items = new Collection({
    type: "base",
    name: "items",
    ...open,
    fields: [
      { name: "title", type: "text", required: true, max: 40 },
      { name: "price", type: "number", min: 0 },
      { name: "sold", type: "bool" },
      { name: "due", type: "date" },
      { name: "tags", type: "select", values: ["a", "b", "c"], maxSelect: 3 },
      { name: "size", type: "select", values: ["s", "m"], maxSelect: 1 },
      { name: "shelf", type: "relation", collectionId: shelves.id, cascadeDelete: true },
      { name: "details", type: "json", maxSize: 20000 },
      { name: "secret", type: "text", hidden: true },
      { name: "photo", type: "file", maxSelect: 1, maxSize: 100000 },
      ...stamps,
    ],
    indexes: ["CREATE UNIQUE INDEX idx_items_title ON items (title)"],
  });
  app.save(items);
  items.fields.add(
    new RelationField({ name: "similar", collectionId: items.id, maxSelect: 5 }),
    new EmailField({ name: "contact" }),
    new URLField({ name: "link" }),
    new GeoPointField({ name: "place" }),
    new EditorField({ name: "story" }),
  );
  items.addIndex("idx_items_price", false, "price DESC", "price > 0");
  app.save(items);

  const text = (name) => ({ name, type: "text" });
  for (const name of ["traced", "orders", "journal"]) {
    const fields = [text("title"), text("note"), { name: "data", type: "json" }, ...stamps];
    app.save(new Collection({ type: "base", name, ...open, fields }));
  }
  const orders = app.findCollectionByNameOrId("orders");
  orders.fields.add(new NumberField({ name: "count", onlyInt: true }), new DateField({ name: "due" }));
  orders.fields.add(new FileField({ name: "scan" }));
  orders.fields.getByName("title").max = 20;
  app.save(orders);
  const traced = app.findCollectionByNameOrId("traced");
  traced.fields.getByName("note").max = 5;
  traced.fields.add(new RelationField({ name: "parent", collectionId: traced.id, cascadeDelete: true }));
  traced.indexes = [...traced.indexes, "CREATE UNIQUE INDEX idx_traced_title ON traced (title)"];
  app.save(traced);

  const settings = app.settings();
  settings.meta.appName = "Sample shop";
  settings.batch.enabled = true;
  settings.batch.timeout = 60;
  settings.trustedProxy.headers.push("X-Real-IP");
  settings.rateLimits.rules = [{ label: "/api/", maxRequests: 5, duration: 1 }];
  Object.assign(settings.logs, { maxDays: 0, logIP: false });
  app.save(settings);
});
