const rows = require("../lib/rows.js"), { undone } = rows;
// The servers differ in the case and the full stops of a list of errors.
const failure = (work) => rows.failure(work).toLowerCase().replaceAll(".", "");
const blank = (app, name) => new Record(app.findCollectionByNameOrId(name));
const ann = (app) => app.findRecordById("users", "user00000000001");
const secret = { password: "another-horse-2", passwordConfirm: "another-horse-2" };

// Submits a form in a transaction that is undone, and gives its failure and some of the fields.
const submitted = (find, data, grant, ...fields) => () => undone((app) => {
  const record = find(app), form = new RecordUpsertForm(app, record);
  if (grant) form[grant]();
  form.load(data);
  return [failure(() => form.submit()), form.hasManageAccess(), record.isNew(), ...fields.map((name) => record.get(name))];
});
const item = (app) => blank(app, "items");
const filled = (form, values) => Object.assign(form, values);

module.exports = {
  creates: submitted(item, { title: "Formed", price: "4", "tags+": "a", secret: "s", other: 1 }, "", "title", "price", "tags", "secret", "other"),
  hiddenForManager: submitted(item, { title: "Formed", secret: "s" }, "grantManagerAccess", "secret"),
  hiddenForSuperuser: submitted(item, { title: "Formed", secret: "s" }, "grantSuperuserAccess", "secret"),
  invalid: submitted(item, { price: 1 }),
  signsUp: submitted((app) => blank(app, "users"), { email: "new@example.com", ...secret }, "", "email"),
  unconfirmed: submitted((app) => blank(app, "users"), { email: "new@example.com", password: secret.password, verified: true }),
  noOldPassword: submitted(ann, { ...secret, email: "other@example.com" }),
  wrongOldPassword: submitted(ann, { ...secret, oldPassword: "wrong" }),
  rightOldPassword: submitted(ann, { ...secret, oldPassword: "correct-horse-1" }),
  managed: submitted(ann, { ...secret, email: "other@example.com" }, "grantManagerAccess", "email"),
  dry: () => {
    const record = item($app), form = new RecordUpsertForm($app, record), count = (app) => app.countRecords("items", $dbx.hashExp({ title: "Dry" }));
    let inside;
    form.load({ title: "Dry" });
    form.drySubmit((app, saved) => { inside = [count(app), saved.get("title")]; });
    return [inside, count($app), record.isNew()];
  },
  mail: () => [{}, { email: "a", template: "b", collection: "items" }, { email: "a@example.com", template: "otp" }].map(
    (values) => failure(() => filled(new TestEmailSendForm($app), values).validate())),
  s3: () => ["", "other", "storage", "backups"].map(
    (filesystem) => failure(() => filled(new TestS3FilesystemForm($app), { filesystem }).submit())),
  apple: () => [{}, { clientId: "c", teamId: "short", keyId: "k".repeat(10), privateKey: "key", duration: 1e9 }].map(
    (values) => failure(() => filled(new AppleClientSecretCreateForm($app), values).submit())),
};
