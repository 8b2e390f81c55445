onBootstrap((e) => {
  e.next();
  if (e.app.store().get("pocketcontextMaintenanceReadOnly") === true) return;
  const env = (name) => String($os.getenv(name) || "").trim();

  const settings = e.app.settings(), before = JSON.stringify(settings);
  if (/^https?:/.test(env("BASE_URL"))) settings.meta.appURL = env("BASE_URL");
  if (env("MAILER_FROM_ADDRESS")) settings.meta.senderAddress = env("MAILER_FROM_ADDRESS");
  if (env("SMTP_ADDRESS")) {
    const wanted = { enabled: true, host: env("SMTP_ADDRESS"), port: Number(env("SMTP_PORT")),
      username: env("SMTP_USERNAME"), password: env("SMTP_PASSWORD") };
    for (const key in wanted) if (settings.smtp[key] !== wanted[key]) settings.smtp[key] = wanted[key];
  }
  if (env("DESK_TRUSTED_PROXY_HEADER")) settings.trustedProxy.headers = [env("DESK_TRUSTED_PROXY_HEADER")];
  if (env("DESK_RATE_LIMITS")) {
    settings.rateLimits.enabled = env("DESK_RATE_LIMITS") === "yes";
    settings.rateLimits.rules = [{ label: "GET /limited", audience: "@guest", duration: 600, maxRequests: 2 }];
  }
  if (JSON.stringify(settings) !== before) e.app.save(settings);

  const clientId = env("DESK_GOOGLE_CLIENT_ID"), clientSecret = env("DESK_GOOGLE_CLIENT_SECRET");
  if (!clientId !== !clientSecret) throw new Error("the client's id and secret go together");
  if (!clientId) return;
  const users = e.app.findCollectionByNameOrId("users");
  const providers = users.oauth2.providers;
  let index = providers.findIndex((each) => each.name === "google");
  if (index < 0) index = providers.push({ name: "google" }) - 1;
  const at = env("DESK_PROVIDER");
  Object.assign(providers[index], { clientId, clientSecret,
    authURL: `${at}/oauth2/authorize`, tokenURL: `${at}/oauth2/token`, userInfoURL: `${at}/userinfo` });
  users.oauth2.enabled = true;
  e.app.save(users);
});

routerAdd("GET", "/up", (e) => {
  const row = new DynamicModel({ total: 0 });
  e.app.db().newQuery("SELECT count(*) AS total FROM _collections").one(row);
  e.response.header().set("Cache-Control", "no-store");
  return e.string(row.total ? 200 : 503, "OK");
}, $apis.skipSuccessActivityLog());

routerAdd("GET", "/limited", (e) => e.json(200, e.realIP()));
routerAdd("GET", "/frozen", (e) => e.json(200, [e.app.store().get("pocketcontextMaintenanceReadOnly")]));
routerAdd("GET", "/{$}", (e) => e.fileFS($os.dirFS("ui"), "index.html"));
routerAdd("GET", "/assets/{path...}", (e) => {
  e.response.header().set("Cache-Control", "public, max-age=60");
  return e.fileFS($os.dirFS("ui/assets"), e.request.pathValue("path"));
});
