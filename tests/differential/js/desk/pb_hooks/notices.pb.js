// These take the place of the built-in write, and answer themselves.
onRecordCreateRequest((e) => {
  const sent = new DynamicModel({ key: "", subject: "", recipients: [], options: {} });
  e.bindBody(sent);
  const recipients = Array.from(e.requestInfo().body.recipients ?? []);
  if (!Array.isArray(e.requestInfo().body.recipients)) throw new BadRequestError("List the recipients.");
  let notice;
  e.app.runInTransaction((app) => {
    [notice] = app.findRecordsByFilter("notices", "key = {:key}", "", 1, 0, { key: sent.key });
    if (notice && notice.get("subject") !== sent.subject) throw new ApiError(409, "That key was used.");
    if (notice) return;
    notice = new Record(e.collection, { key: sent.key, subject: sent.subject, recipient: recipients[0] });
    app.save(notice);
  });
  return e.json(200, { ...notice.publicExport(), recipients: sent.recipients, options: sent.options });
}, "notices");

onRealtimeSubscribeRequest((e) => {
  for (const topic of e.subscriptions) {
    if (topic.startsWith("inbox.") && topic !== `inbox.${e.auth?.id}`) throw new ForbiddenError("Not your inbox.");
  }
  e.next();
});

onRecordAfterCreateSuccess((e) => {
  e.next();
  const name = `inbox.${e.record.get("recipient")}`, clients = e.app.subscriptionsBroker().clients();
  for (const id in clients) {
    if (clients[id].hasSubscription(name)) clients[id].send(new SubscriptionMessage({ name, data: "{}" }));
  }
}, "notices");

// The visitor has the whole answer before the mail is sent.
routerAdd("POST", "/enquiry", (e) => {
  const { message } = JSON.parse(toString(e.request.body, 1000));
  const since = new DateTime().add(-3600e9).string();
  const earlier = e.app.countRecords("enquiries", $dbx.exp("created > {:since}", { since }));
  e.app.save(new Record(e.app.findCollectionByNameOrId("enquiries"), { message }));
  const answer = JSON.stringify({ earlier });
  e.response.header().set("Content-Length", String(answer.length));
  e.blob(200, "application/json", answer);
  e.flush();
  while (!e.app.store().has("posted")) sleep(10);
  const { senderAddress: address, senderName: name } = e.app.settings().meta;
  e.app.newMailClient().send(new MailerMessage({
    from: { address, name }, to: [{ address: "desk@example.com" }], subject: "Enquiry", text: message,
  }));
}, $apis.bodyLimit(1000));

routerAdd("POST", "/post", (e) => e.app.store().set("posted", true));
