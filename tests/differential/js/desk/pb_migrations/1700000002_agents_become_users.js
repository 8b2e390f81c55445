migrate((app) => {
  const stock = app.findCollectionByNameOrId("users");
  const providers = JSON.parse(JSON.stringify(stock.oauth2.providers || []));
  const secrets = Array.from(stock.oauth2.providers || [], (each) => each.clientSecret);
  app.delete(stock);

  const users = app.findCollectionByNameOrId("agents");
  users.name = "users";
  users.fields.add(new BoolField({ name: "disabled" }));
  users.authRule = "disabled = false";
  users.createRule = "@request.context = 'oauth2'";
  users.oauth2.providers = providers.map((each, index) => ({ ...each, clientSecret: secrets[index] }));
  users.oauth2.enabled = providers.length > 0;
  app.save(users);

  for (const collection of app.findAllCollections("base")) {
    if (collection.system) continue;
    for (const rule of ["listRule", "viewRule", "createRule", "updateRule", "deleteRule"]) {
      if (collection[rule] != null) collection[rule] = String(collection[rule]).replaceAll("'agents'", "'users'");
    }
    app.saveNoValidate(collection);
  }
  for (const user of app.findAllRecords("users")) {
    user.refreshTokenKey();
    app.save(user);
  }
});
