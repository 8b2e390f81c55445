migrate((app) => {
  const { add } = require(`${__hooks}/lib/rows.js`);
  add(app, "shelves", { id: "shelf0000000001", label: "top" });
  add(app, "items", { id: "item00000000002", title: "Bolt", price: 2 });
  add(app, "items", {
    id: "item00000000001", title: "Anvil", price: 12.5, sold: true, due: "2031-02-03 04:05:06.789Z",
    tags: ["a", "c"], size: "m", shelf: "shelf0000000001", details: { z: 1, a: [true, null, "x"] },
    secret: "hush", similar: ["item00000000002"], place: { lon: 1.5, lat: -2 },
    photo: $filesystem.fileFromBytes("plain words", "Read me.txt"),
  });
  const user = new Record(app.findCollectionByNameOrId("users"), { id: "user00000000001", name: "Ann" });
  user.setEmail("ann@example.com");
  user.setPassword("correct-horse-1");
  user.setVerified(true);
  app.saveNoValidate(user);

  app.db().newQuery("CREATE TABLE tally (name TEXT PRIMARY KEY, n INTEGER)").execute();
  app.db().newQuery("INSERT INTO {{tally}} VALUES ({:name}, {:n})").bind({ name: "it's", n: 3 }).execute();

  const spare = new Collection({ name: "spare" });
  app.save(spare);
  app.delete(spare);
});
