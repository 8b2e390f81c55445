const { undone, failure, throws } = require("../lib/rows.js");
const items = () => $app.findCollectionByNameOrId("items");
const users = () => $app.findCollectionByNameOrId("users");

module.exports = {
  basics: () => [items().id, items().type, items().system, items().isBase(), users().isAuth(), items().isNew(), new Collection({ name: "x" }).isNew()],
  rules: () => [items().listRule, typeof items().listRule, `${users().listRule}`, users().deleteRule, users().listRule == "@request.auth.id != ''", JSON.stringify(items().listRule)],
  ruleBuiltOnAnother: () => {
    const collection = users();
    collection.updateRule = `(${collection.listRule}) && ` + collection.viewRule;
    collection.createRule = collection.listRule;
    return [collection.updateRule, collection.createRule, collection.listRule.includes("auth")];
  },
  names: () => [items().fields.fieldNames(), items().fields.length, items().fields.map((field) => field.type()), items().fields[1].name],
  looped: () => {
    const found = [];
    for (const field of items().fields) found.push([field.getName(), field.hidden, field.maxSelect, field.collectionId]);
    return found;
  },
  field: () => {
    const [price, tags] = ["price", "tags"].map((name) => items().fields.getByName(name));
    return [price.min, price.max, price.required, tags.values, tags.isMultiple(), items().fields.getByName("no")];
  },
  fieldJson: () => JSON.parse(JSON.stringify(items().fields.getByName("title"))),
  fieldsJson: () => JSON.parse(JSON.stringify(items().fields)).slice(0, 3),
  replacing: () => {
    const collection = items(), before = collection.fields.getByName("title").id;
    collection.fields.add(new TextField({ name: "title", min: 2 }));
    const after = collection.fields.getByName("title");
    return [after.id === before, after.min, after.max, collection.fields.fieldNames()];
  },
  inPlace: () => undone((app) => {
    const collection = app.findCollectionByNameOrId("items");
    collection.fields.getByName("tags").values.push("d");
    collection.fields.getByName("size").values = [...collection.fields.getByName("size").values, "l"];
    collection.fields.getByName("price").max = 99;
    collection.fields.getByName("link").name = "address";
    collection.indexes = collection.indexes.filter((index) => !index.includes("price"));
    collection.indexes.push("CREATE INDEX idx_sold ON items (sold)", "CREATE INDEX idx_due ON items (due)");
    collection.indexes.splice(1, 1);
    app.save(collection);
    return app.findCollectionByNameOrId("items");
  }),
  copiesAreSeparate: () => {
    items().fields.getByName("title").max = 1;
    return items().fields.getByName("title").max;
  },
  indexes: () => {
    const collection = items();
    collection.addIndex("idx_x", true, "a, b", "");
    collection.removeIndex("idx_items_title");
    return [collection.indexes, collection.getIndex("idx_x"), collection.getIndex("no"), collection.indexes.concat(["y"]).length];
  },
  providers: () => undone((app) => {
    const collection = app.findCollectionByNameOrId("users");
    const before = JSON.stringify(collection.oauth2.providers || []);
    collection.oauth2.providers = [{ name: "google", clientId: "id", clientSecret: "secret" }];
    collection.oauth2.enabled = true;
    app.save(collection);
    const { oauth2 } = app.findCollectionByNameOrId("users");
    const [shown] = JSON.parse(JSON.stringify(oauth2.providers));
    return [before, oauth2.enabled, oauth2.providers[0].clientSecret, shown.clientId, shown.clientSecret, shown.pkce];
  }),
  providersKeepTheirSecrets: () => {
    const { oauth2 } = users(), shown = () => oauth2.providers.map((each) => [each.name, each.clientId, each.clientSecret, each.tokenURL]);
    oauth2.providers = [{ name: "oidc", clientId: "a", clientSecret: "b", tokenURL: "http://127.0.0.1:1" }];
    oauth2.providers = [...oauth2.providers.filter((each) => each.name !== "google"), { name: "google", clientSecret: "d" }];
    const other = users();
    other.oauth2 = { providers: oauth2.providers };
    return [shown(), other.oauth2.providers[0].clientSecret];
  },
  anAssignedObjectKeepsWhatItLacks: () => {
    const collection = users(), other = users();
    collection.authToken = { duration: 100 };
    collection.passwordAuth = { enabled: false };
    collection.otp = { length: undefined, emailTemplate: { subject: "Code" } };
    other.fileToken = collection.authToken;
    const { authToken, passwordAuth, otp } = collection;
    return [authToken.secret.length, other.fileToken.secret === authToken.secret, passwordAuth, otp.enabled, otp.length, !!otp.emailTemplate.body];
  },
  authOptions: () => [users().authToken.duration, users().authToken.secret.length, users().passwordAuth, users().authRule, users().manageRule, users().mfa.enabled],
  newAuth: () => undone((app) => {
    const collection = new Collection({ type: "auth", name: "agents", passwordAuth: { enabled: true, identityFields: ["email"] },
      authToken: { duration: 86400 }, fields: [{ name: "name", type: "text" }] });
    app.save(collection);
    const saved = app.findCollectionByNameOrId("agents");
    return [saved.fields.fieldNames(), saved.indexes.length, saved.authToken.duration, saved.authToken.secret.length, saved.authRule];
  }),
  invalid: () => throws(() => $app.save(new Collection({ name: "bad name" }))),
  all: () => [$app.findAllCollections().length, $app.findAllCollections("view").map((each) => each.name)],
  cached: () => [$app.findCachedCollectionByNameOrId("ITEMS").name, $app.isCollectionNameUnique("Items")],
  marshaled: () => {
    const collection = new Collection({ name: "x" });
    collection.fields.addMarshaledJSON('[{"type":"bool","name":"a"}]');
    return collection.fields.fieldNames();
  },
  settings: () => {
    const settings = $app.settings();
    return [settings.meta.appName, settings.batch, settings.trustedProxy, settings.smtp.password, settings.s3.enabled,
      JSON.stringify(settings.rateLimits.rules), JSON.parse(JSON.stringify(settings)).smtp];
  },
  settingsAreLive: () => {
    $app.settings().meta.appName = "Unsaved";
    const changed = $app.settings().meta.appName;
    $app.reloadSettings();
    return [changed, $app.settings().meta.appName];
  },
  heldSettingsFollowAReload: () => {
    const settings = $app.settings(), { meta } = settings;
    meta.appURL = "not an address";
    const refused = throws(() => $app.save(settings));
    $app.reloadSettings();
    const seen = [refused, meta.appURL, throws(() => $app.save(settings))];
    for (const name of ["Other", "Sample shop"]) {
      const copy = settings.clone();
      copy.meta.appName = name;
      $app.save(copy);
      seen.push(meta.appName);
    }
    return seen;
  },
  validation: () => [throws(() => $app.validate(items())), throws(() => $app.validate(new Collection({ name: "bad name" })))],
  indexesAsText: () => JSON.parse(String(items().indexes)).length,
  invalidSettings: () => {
    $app.settings().meta.appURL = "not an address";
    const text = failure(() => $app.save($app.settings()));
    $app.reloadSettings();
    return [text.toLowerCase(), $app.settings().meta.appURL];
  },
};
