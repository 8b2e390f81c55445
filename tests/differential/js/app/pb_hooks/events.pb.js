onBootstrap((e) => {
  e.next();
  const names = e.app.findAllCollections().map((each) => each.name);
  e.app.store().set("bootstrap", [names.includes("users"), names.includes("items")]);
});

cronAdd("nightly", "0 3 29 2 *", () => $app.store().set("nightly", $app.countRecords("shelves")));

// Every step of a write to `traced` is noted. A record's title can name the step that fails.
// Handlers cannot see this file's variables, so each is made as text.
const steps = ["onRecordValidate", "onRecordEnrich", "onRecordViewRequest", "onModelCreate", "onModelAfterDeleteSuccess"];
for (const action of ["Create", "Update", "Delete"]) {
  steps.push(`onRecord${action}Request`, `onRecord${action}`, `onRecord${action}Execute`);
  steps.push(`onRecordAfter${action}Success`, `onRecordAfter${action}Error`);
}
for (const step of steps) {
  globalThis[step](`(e) => require(__hooks + "/lib/tracing.js")(e, "${step}")`, "traced");
}

// The pattern of an audited write: a transaction around the rest of the request.
onRecordCreateRequest((e) => require(`${__hooks}/lib/orders.js`).audited(e), "orders");
onRecordUpdateRequest((e) => require(`${__hooks}/lib/orders.js`).audited(e), "orders");
onRecordCreateExecute((e) => require(`${__hooks}/lib/orders.js`).execute(e), "orders");
onRecordViewRequest((e) => require(`${__hooks}/lib/orders.js`).read(e), "orders");
onFileDownloadRequest((e) => require(`${__hooks}/lib/orders.js`).read(e), "orders");

onRecordAfterCreateSuccess((e) => {
  require(`${__hooks}/lib/rows.js`).note(`committed ${e.record.get("title")} ${e.app.isTransactional()}`);
  e.next();
}, "orders", "journal");

onBatchRequest((e) => {
  e.set("batch", e.batch.map((item) => `${item.method} ${item.url} ${item.body.title}`).join());
  e.next();
});

onRecordsListRequest((e) => {
  require(`${__hooks}/lib/rows.js`).note(`${e.collection.name} ${e.records.length} of ${e.result.totalItems}, page ${e.result.page}`);
  for (const record of e.records) record.hide("label");
  e.next();
}, "shelves");

onRecordEnrich((e) => {
  e.record.withCustomData(true);
  e.record.set("viewer", e.requestInfo.auth?.get("name") ?? "guest");
  e.next();
}, "shelves");

onRecordAuthWithPasswordRequest((e) => {
  require(`${__hooks}/lib/rows.js`).note(`password ${e.identity} ${e.identityField} ${e.record?.id}`);
  e.next();
}, "users");

onRecordAuthRequest((e) => {
  if (e.record.getBool("locked")) throw new ForbiddenError("the account is locked");
  e.meta = { method: e.authMethod };
  e.next();
}, "users");

onRecordRequestOTPRequest((e) => {
  if (!e.record) throw new NotFoundError("no such address");
  e.password = "654321";
  e.next();
}, "users");

onRecordAuthWithOTPRequest((e) => {
  require(`${__hooks}/lib/rows.js`).note(`code ${e.record.id} ${e.otp.recordRef()}`);
  e.next();
}, "users");

// Takes over delivery, so no mail leaves.
onMailerSend((e) => {
  const { from, to, subject } = e.message;
  require(`${__hooks}/lib/rows.js`).note(`mail ${from.address} ${to[0].address} ${subject}`);
});

onRealtimeSubscribeRequest((e) => {
  if (e.subscriptions.includes("forbidden")) throw new ForbiddenError();
  e.client.set("nickname", "listener");
  e.next();
});

onRealtimeMessageSend((e) => {
  if (e.message.name === "PB_CONNECT") return e.next();
  if (toString(e.message.data).includes("withheld")) return;
  const data = JSON.parse(toString(e.message.data));
  e.message.data = JSON.stringify({ ...data, to: [e.client.get("auth")?.id, e.client.get("nickname")] });
  e.next();
});

// Rows of `traced` put in, and taken out and shown, with no hook in the way.
routerAdd("POST", "/traced", (e) => {
  e.app.db().insert("traced", e.requestInfo().body).execute();
  return e.noContent(204);
});

routerAdd("DELETE", "/traced", (e) => {
  const titles = e.app.findAllRecords("traced").map((record) => record.get("title"));
  e.app.db().newQuery("DELETE FROM traced").execute();
  return e.json(200, titles.sort());
});
