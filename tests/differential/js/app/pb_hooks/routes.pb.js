routerUse(new Middleware((e) => {
  e.set("order", [`early ${!!e.auth}`]);
  return e.next();
}, -1021));

routerUse((e) => {
  e.set("order", [...e.get("order"), "plain"]);
  e.response.header().set("X-Sample", "everywhere");
  return e.next();
});

routerUse(new Middleware((e) => {
  e.set("order", [...e.get("order"), `after auth ${!!e.auth}`]);
  if (e.request.header.get("X-Refuse")) throw new UnauthorizedError("refused by middleware");
  if (e.request.header.get("X-Answer")) return e.string(200, e.request.url.path);
  return e.next();
}, -1019));

routerAdd("GET", "/order", (e) => e.json(200, e.get("order")),
  (e) => { e.set("order", [...e.get("order"), "route"]); return e.next(); },
  new Middleware((e) => { e.set("order", [...e.get("order"), "route first"]); return e.next(); }, -1),
  $apis.skipSuccessActivityLog());

routerAdd("GET", "/{$}", (e) => e.html(200, "<p>home</p>"));
routerAdd("GET", "/hello/{name}/{rest...}", (e) => e.json(200, {
  name: e.request.pathValue("name"), rest: e.request.pathValue("rest"), path: e.request.url.path,
  method: e.request.method, query: e.request.url.query().get("q"),
  raw: e.request.url.rawQuery, header: e.request.header.get("x-thing"), info: e.requestInfo().headers.x_thing,
  first: e.requestInfo().query.q, context: e.requestInfo().context, ip: [e.realIP(), e.remoteIP()],
  superuser: e.hasSuperuserAuth(), auth: e.auth, cookies: e.request.cookies().map((each) => [each.name, each.value]),
}));

routerAdd("POST", "/echo", (e) => {
  const shape = new DynamicModel({ text: "", n: 0, list: [], on: false });
  e.bindBody(shape);
  return e.json(201, { shape, body: e.requestInfo().body });
});
routerAdd("POST", "/raw", (e) => e.json(200, [toString(e.request.body), e.request.contentLength]), $apis.bodyLimit(20));
routerAdd("POST", "/upload", (e) => {
  const [file] = e.findUploadedFiles("file");
  return e.json(200, [file.originalName, file.size, toString(file.reader.open()), e.request.formValue("note")]);
});

routerAdd("GET", "/guarded/any", (e) => e.noContent(204), $apis.requireAuth());
routerAdd("GET", "/guarded/users", (e) => e.noContent(204), $apis.requireAuth("users"));
routerAdd("GET", "/guarded/root", (e) => e.noContent(204), $apis.requireSuperuserAuth());
routerAdd("GET", "/guarded/guest", (e) => e.noContent(204), $apis.requireGuestOnly());
routerAdd("GET", "/guarded/owner/{id}", (e) => e.noContent(204), $apis.requireSuperuserOrOwnerAuth());
routerAdd("GET", "/site/{path...}", $apis.static($os.dirFS(`${__hooks}/site`), false));
routerAdd("GET", "/single/{path...}", $apis.static(`${__hooks}/site`, true), $apis.gzip());

routerAdd("GET", "/answer/{kind}", (e) => {
  const item = () => e.app.findRecordById("items", "item00000000001");
  return {
    nothing: () => {},
    text: () => e.string(200, "é"),
    blob: () => e.blob(200, "image/png", [1, 2, 255]),
    typed: () => { e.response.header().set("Content-Type", "text/csv"); return e.string(200, "a,b"); },
    stream: () => e.stream(200, "text/plain", $os.dirFS(__hooks).open("site/style.css")),
    written: () => { e.response.writeHeader(202); e.response.write("a"); e.flush(); e.response.write("b"); },
    file: () => e.fileFS($os.dirFS(`${__hooks}/site`), "index.html"),
    noFile: () => e.fileFS($os.dirFS(`${__hooks}/site`), "../routes.pb.js"),
    redirect: () => e.redirect(307, "/elsewhere?a=1"),
    cookie: () => { e.setCookie(new Cookie({ name: "a", value: "b c", path: "/", maxAge: 60, httpOnly: true, sameSite: 3 })); return e.noContent(204); },
    values: () => e.json(200, { item: item(), raw: item().get("details"), due: item().get("due"), date: new Date(1e12), gone: undefined, big: 1e21, whole: 2.0, bytes: toBytes("hi"), nested: [{ a: null }] }),
    enriched: () => { const record = item(); $apis.enrichRecord(e, record, "shelf"); return e.json(200, record); },
    login: () => $apis.recordAuthResponse(e, e.app.findRecordById("users", "user00000000001"), "custom"),
    mail: () => {
      e.app.newMailClient().send(new MailerMessage({ from: { address: "a@example.com" }, to: [{ address: "b@example.com" }], subject: "Hi", text: "x" }));
      $mails.sendRecordPasswordReset(e.app, e.app.findRecordById("users", "user00000000001"));
    },
    error: () => { throw new Error("private detail"); },
    thrownText: () => { throw "private detail"; },
    thrownObject: () => { throw { status: 403, message: "private detail" }; },
    mistake: () => undefinedName,
    missing: () => e.app.findRecordById("items", "no"),
    missingFile: () => $os.readFile("/no/such/file"),
    invalid: () => e.app.save(new Record(e.app.findCollectionByNameOrId("items"))),
    validation: () => { throw new ValidationError("code", "text"); },
    returned: () => e.forbiddenError("returned", { a: 1 }),
    returnedPlain: () => new Error("returned"),
    internal: () => { throw new InternalServerError(); },
    wrapped: () => { try { e.app.findRecordById("items", "no"); } catch (error) { throw new BadRequestError("wrapped", error); } },
    late: () => { e.json(200, { first: true }); throw new Error("late"); },
    called: () => { e.request.setPathValue("path", "style.css"); return $apis.static(`${__hooks}/site`, false)(e); },
    twice: () => { e.noContent(401); e.setCookie(new Cookie({ name: "a", value: "b" })); e.response.header().set("X-Sample", "late"); e.noContent(204); },
    twiceRedirect: () => { e.string(403, "no"); e.redirect(302, "/in"); },
    twiceJson: () => { e.json(401, { first: true }); e.json(200, { second: true }); },
    twiceFile: () => { e.string(401, "no"); e.fileFS($os.dirFS(`${__hooks}/site`), "index.html"); },
    rejected: async () => { throw new ForbiddenError("rejected"); },
  }[e.request.pathValue("kind")]();
});

// Calls this same server, at the address that the test gives.
routerAdd("POST", "/relay", (e) => {
  const { url, form, ...options } = JSON.parse(toString(e.request.body));
  if (form) {
    options.body = new FormData();
    options.body.append("note", "n");
    options.body.append("file", $filesystem.fileFromBytes("content", "a.txt"));
  }
  const answer = $http.send({ url: `http://${e.request.host}${url}`, timeout: 60, ...options });
  return e.json(200, { status: answer.statusCode, json: answer.json, header: answer.headers["X-Sample"], cookie: answer.cookies.a?.value, text: answer.json ? "" : toString(answer.body) });
});

routerAdd("POST", "/publish", (e) => {
  for (const client of Object.values(e.app.subscriptionsBroker().clients())) {
    if (!client.hasSubscription("news") || client.isDiscarded()) continue;
    for (const text of ["withheld", Object.keys(client.subscriptions("news")).join()]) {
      client.send(new SubscriptionMessage({ name: "news", data: JSON.stringify({ text }) }));
    }
  }
  return e.noContent(204);
});
