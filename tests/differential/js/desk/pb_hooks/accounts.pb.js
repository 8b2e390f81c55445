routerUse(new Middleware((e) => {
  const isLogin = /\/auth-(with|methods)/.test(e.request.url.path);
  if (!e.auth && !isLogin && e.request.header.get("Authorization")) throw new UnauthorizedError("Log in again.");
  return e.next();
}, -1019));

onRecordUpdate((e) => {
  if (e.record.getString("name") === "Saved") throw new ForbiddenError("Nothing was left to save.");
  if (e.record.getBool("disabled") !== e.record.original().getBool("disabled")) e.record.refreshTokenKey();
  e.next();
}, "users");

onRecordDelete((e) => {
  throw new ForbiddenError("Disable the account instead.");
}, "users");

onRecordCreateExecute((e) => require(`${__hooks}/writes.js`).mirror(e), "users");
onRecordUpdateExecute((e) => require(`${__hooks}/writes.js`).mirror(e), "users");

onRecordAuthWithOAuth2Request((e) => {
  const user = e.oAuth2User, claims = user.rawUser || {}, domain = $os.getenv("DESK_GOOGLE_WORKSPACE_DOMAIN");
  if (claims.email_verified !== true) throw new BadRequestError("The address is not verified.");
  if (claims["hd"] !== domain) throw new ApiError(422, "That is another workspace.");
  user.email = user.email.toLowerCase();
  const [known] = e.app.findRecordsByFilter("users", "email:lower = {:email}", "", 2, 0, { email: user.email });
  if (e.record && known?.id !== e.record.id) throw new ForbiddenError("That is another account.");
  if (known) {
    e.record = known;
    e.isNewRecord = false;
  }
  if (!known && ["Unsaved", "Saved"].includes(user.name)) {
    e.record = new Record(e.collection, { email: user.email, name: user.name, verified: user.name === "Saved" });
    e.record.setRandomPassword();
    if (user.name === "Saved") e.app.save(e.record);
  }
  e.createData = { email: user.email, name: user.name || "Nameless" };
  require(`${__hooks}/writes.js`).inTransaction(e, (app) => {
    e.next();
    require(`${__hooks}/writes.js`).audit(app, "login", e.record, "", [e.isNewRecord, e.providerName]);
  });
}, "users");

onRecordRequestOTPRequest((e) => {
  if (!e.record) {
    const visitor = new Record(e.collection);
    visitor.setEmail(String(e.requestInfo().body.email).toLowerCase());
    visitor.setPassword($security.randomString(40));
    e.app.save(visitor);
    e.record = visitor;
  }
  for (const earlier of e.app.findAllOTPsByRecord(e.record)) e.app.delete(earlier);
  e.next();
}, "visitors");

// Two tries for a code, counted before the built-in route sees it.
routerUse((e) => {
  if (e.request.method !== "POST" || !e.request.url.path.endsWith("/auth-with-otp")) return e.next();
  let otp;
  try {
    otp = e.app.findOTPById(e.requestInfo().body.otpId);
  } catch (error) {
    return e.next();
  }
  const tries = (e.app.store().get(otp.id) || 0) + 1;
  e.app.store().set(otp.id, tries);
  if (tries > 2) throw new TooManyRequestsError("Ask for another code.");
  return e.next();
});

onRecordAuthWithOTPRequest((e) => {
  if (e.otp.recordRef() !== e.record.id) throw new ForbiddenError();
  e.next();
}, "visitors");

onRealtimeMessageSend((e) => {
  const auth = e.client.get("auth");
  if (auth && e.app.findRecordById(auth.collection().id, auth.id).tokenKey() !== auth.tokenKey()) return;
  e.next();
});
