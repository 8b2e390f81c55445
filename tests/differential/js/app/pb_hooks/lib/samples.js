module.exports = (e) => {
  const items = $app.findCollectionByNameOrId("items"), users = $app.findCollectionByNameOrId("users");
  const record = $app.findRecordById("items", "item00000000001");
  const files = $app.newFilesystem();
  return {
    $app, $apis, $dbx, $filepath, $filesystem, $http, $mails, $os, $security,
    e, app: e.app, request: e.request, response: e.response, url: e.request.url,
    header: e.request.header, query: e.request.url.query(), info: e.requestInfo(),
    record, collection: users, fields: items.fields, oauth2: users.oauth2, otp: users.otp,
    ...Object.fromEntries(items.fields.map((field) => [`${field.type()} field`, field])),
    json: record.get("details"), place: record.get("place"), date: record.get("due"),
    time: record.get("due").time(), duration: record.get("due").sub(record.get("due")),
    settings: $app.settings(), smtp: $app.settings().smtp, rateLimits: $app.settings().rateLimits,
    store: $app.store(), cron: $app.cron(), logger: $app.logger(), broker: $app.subscriptionsBroker(),
    db: $app.db(), sql: $app.db().newQuery(""), select: $app.db().select(), like: $dbx.like("a", "b"),
    files, blob: files.getReader(`${record.baseFilesPath()}/${record.get("photo")}`),
    file: $filesystem.fileFromBytes("a", "a.txt"), command: $os.cmd("true"), stat: $os.stat(__hooks),
    folder: $os.dirFS(__hooks), mailer: $app.newMailClient(), mail: new MailerMessage(),
    message: new SubscriptionMessage(), cookie: new Cookie(), form: new FormData(),
    apiError: new ApiError(400), validationError: new ValidationError("a", "b"),
    $template, renderer: $template.loadString(""), hook: $app.onRecordCreate(),
    upsertForm: new RecordUpsertForm($app, record), mailForm: new TestEmailSendForm($app),
    appleForm: new AppleClientSecretCreateForm($app), s3Form: new TestS3FilesystemForm($app),
    middleware: $apis.requireAuth(),
  };
};
